//go:build kafka && postgres

package kafkatarget

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/connecttest"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

func TestBesideDebezium(t *testing.T) {
	t.Parallel()
	tables := string(check.Must(os.ReadFile("testdata/tables.sql")))
	s := newShop(t, tables)
	s.sql("CREATE DATABASE copy")
	sink := shop{t, strings.Replace(s.url, "/postgres?", "/copy?", 1)}
	sink.sql(tables + "; TRUNCATE usual")
	topics := map[string]int32{"usual": 3, "rare": 1, "whole": 3, "keyless": 1, "odd_name": 1, "required": 1, "edges": 1, "keys": 7}
	for table, partitions := range topics {
		createTopic(t, "theirs.public."+table, partitions)
		createTopic(t, "both.public."+table, partitions)
	}
	d := startDaemon(t, "sources: [{name: shop, url: %q}]\ntargets: [{name: bus, url: %q, format: debezium, placeholders: true, truncates: true}]", s.url, urlOf("both.{schema}.{table}"))

	worker, err := connecttest.Start(t.Context(), connecttest.Options{
		Jars: filepath.Join(kafkatest.Tools(), "debezium"), Broker: cluster.Addrs(), Dir: t.TempDir(),
		JVM: append(slices.Clip(kafkatest.QuickJVM), "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"),
	})
	check.OK(t, err)
	defer func() {
		if said := worker.LastWords(); t.Failed() {
			t.Logf("Connect said:\n%s", regexp.MustCompile(`(?m)^\s+at .*\n`).ReplaceAllString(said, ""))
		}
	}()
	source := check.Must(connecttest.PostgresSource(s.url, "both", "debezium"))
	maps.Copy(source, map[string]string{
		"skipped.operations": "none", "poll.interval.ms": "20", "message.prefix.exclude.list": ".*",
		// Its schemas keep the same names as LogPlayer's, and so its keys have the same bytes.
		"transforms": "aside", "transforms.aside.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.aside.regex": `both\.(.*)`, "transforms.aside.replacement": "theirs.$1",
	})
	check.OK(t, worker.Configure(t.Context(), "source", source))
	sinkConfig := check.Must(connecttest.PostgresSink(sink.url, "both", []string{"usual", "whole"}))
	sinkConfig["delete.enabled"], sinkConfig["consumer.override.isolation.level"] = "true", "read_committed"
	sinkConfig["connection.url"] += "?stringtype=unspecified" // for an enum
	// By default it cannot read the header of a changed key whose columns differ in type, whoever wrote that.
	sinkConfig["header.converter"] = "org.apache.kafka.connect.storage.StringConverter"
	check.OK(t, worker.Configure(t.Context(), "sink", sinkConfig))
	eventually := func(what string, condition func() bool) {
		t.Helper()
		check.Eventually(t, patience, what, func() bool { time.Sleep(100 * time.Millisecond); return condition() })
	}
	d.wait()
	eventually("Debezium to stream", func() bool { return s.sql("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'") == "2" })

	for statement := range strings.SplitSeq(strings.TrimSpace(string(check.Must(os.ReadFile("testdata/changes.sql")))), ";\n") {
		s.sql(statement)
	}
	d.wait()
	for table := range topics {
		ours := committed(t, "both.public."+table)
		var theirs []*kgo.Record
		eventually("Debezium's records of "+table, func() bool {
			theirs = committed(t, "theirs.public."+table)
			return len(theirs) >= len(ours)
		})
		check.Equal(t, len(ours) == len(theirs) && len(ours) > 0, true)
		for i := range ours {
			compare(t, fmt.Sprintf("record %d of %s", i, table), lasting(t, ours[i]), lasting(t, theirs[i]))
		}
	}

	for _, table := range []string{"usual", "whole"} {
		// In jsonb 1.20 equals 1.2, as it must, since the format drops such zeros from a numeric that has no scale of its own.
		rows := "SELECT jsonb_agg(r ORDER BY r) FROM (SELECT to_jsonb(t) AS r FROM " + table + " t) rows"
		want := s.sql(rows)
		isEqual := func() bool { return sink.sql("SELECT ("+rows+") = $json$"+want+"$json$") == "t" }
		defer func() {
			if !isEqual() {
				t.Logf("the source's %s has %.3000s\nand the sink's has %.3000s", table, want, sink.sql(rows))
			}
		}()
		eventually("the sink's "+table, isEqual)
	}
}

// lasting returns all of a record but what depends on when and by whom it was written. Numbers keep their spelling.
func lasting(t *testing.T, r *kgo.Record) map[string]any {
	all := map[string]any{"partition": r.Partition, "key": string(r.Key), "value": nil}
	for _, h := range r.Headers {
		if !strings.HasPrefix(h.Key, "__debezium.context.") && h.Key != "logplayer.unconverted" {
			all[h.Key] = string(h.Value)
		}
	}
	if r.Value == nil {
		return all
	}
	var value struct{ Schema, Payload map[string]any }
	decoder := json.NewDecoder(bytes.NewReader(r.Value))
	decoder.UseNumber()
	check.OK(t, decoder.Decode(&value))
	mask := func(object map[string]any, members ...string) {
		for _, name := range members {
			if _, has := object[name]; has {
				object[name] = "masked"
			}
		}
	}
	source := value.Payload["source"].(map[string]any)
	mask(value.Payload, "ts_ms", "ts_us", "ts_ns")
	mask(source, "version", "sequence")
	if value.Payload["op"] == "r" {
		mask(source, "snapshot", "ts_ms", "ts_us", "ts_ns", "txId", "lsn")
	}
	all["schema"], all["value"] = value.Schema, value.Payload
	return all
}

// compare names each innermost difference.
func compare(t *testing.T, path string, ours, theirs any) {
	ourObject, _ := ours.(map[string]any)
	theirObject, _ := theirs.(map[string]any)
	ourList, _ := ours.([]any)
	theirList, _ := theirs.([]any)
	switch {
	case ourObject != nil && slices.Equal(slices.Sorted(maps.Keys(ourObject)), slices.Sorted(maps.Keys(theirObject))):
		for name := range ourObject {
			compare(t, path+"."+name, ourObject[name], theirObject[name])
		}
	case ourList != nil && theirList != nil && len(ourList) == len(theirList):
		for i := range ourList {
			compare(t, fmt.Sprintf("%s[%d]", path, i), ourList[i], theirList[i])
		}
	case !bytes.Equal(check.Must(json.Marshal(ours)), check.Must(json.Marshal(theirs))):
		t.Errorf("%s is %.400s, and Debezium has %.400s", path, check.Must(json.Marshal(ours)), check.Must(json.Marshal(theirs)))
	}
}
