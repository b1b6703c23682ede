//go:build kafka && postgres

package kafka

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func TestASourceAndEveryKindOfTargetGoOnAtTheStandby(t *testing.T) {
	t.Parallel()
	s, server := newSite(t), pgtest.Start(t, "fsync = off")
	sql := func(statements string) string { return pgtest.SQL(t, server.URL("postgres"), statements) }
	sql("CREATE DATABASE copy")
	sql("CREATE TABLE item (id int PRIMARY KEY, n int); INSERT INTO item SELECT i, 0 FROM generate_series(1, 1000) i")
	kv := proc.ReferenceShards(binary, t.TempDir(), 1)[0]
	check.OK(t, kv.Start(t.Context()))
	t.Cleanup(kv.Kill)
	config := fmt.Sprintf("sources: [{name: shop, url: %q, tables: [item]}]\n"+
		"targets: [{name: copy, url: %q}, {name: kv, url: 'grpc://%s'}, {name: lake, url: 'delta://%s'}]", server.URL("postgres"), server.URL("copy"), kv.Addr, t.TempDir())
	writer := s.start("", config).becomes("writer")
	standby := s.start("", config).becomes("standby")
	writer.run("wait", "--source", "shop", "--timeout", patience.String())
	for _, command := range []string{"wait --source shop", "target reseed copy --yes", "verify --target copy", "source recopy shop"} {
		output, _ := run("", append(strings.Fields(command), "--addr", standby.Addr)...)
		check.Contains(t, output, "runs on the log's writer", "Ask the writer, with --addr "+writer.Addr)
	}

	conn := check.Must(rpc.Dial(standby.Addr))
	defer conn.Close()
	columns := check.Must(pb.NewRowsClient(conn).GetColumns(t.Context(), &pb.GetColumnsRequest{Tables: []string{"public.item"}})).GetColumns()
	check.Equal(t, columns[len(columns)-2].GetName(), "n")

	for i := range 40 {
		sql(fmt.Sprintf("UPDATE item SET n = n + 1 WHERE id %% 7 = %d", i%7))
		if i == 20 {
			writer.Kill()
		}
	}
	standby.becomes("writer")
	standby.run("wait", "--source", "shop", "--timeout", patience.String())
	check.Contains(t, standby.run("verify", "--allow-unchecked"), "1000 keys equal to the log, 0 different")
	standby.run("target", "reseed", "copy", "--yes")
	sql("DELETE FROM item WHERE id > 990")
	standby.run("wait", "--source", "shop", "--timeout", patience.String())
	standby.run("verify", "--target", "copy")
	check.Equal(t, pgtest.SQL(t, server.URL("copy"), "SELECT count(*), sum(n) FROM item"), sql("SELECT count(*), sum(n) FROM item"))

	check.OK(t, standby.Stop(t.Context()))
	check.Eventually(t, patience, "an idle slot", func() bool { return sql("SELECT active FROM pg_replication_slots") == "f" })
	sql("SELECT pg_drop_replication_slot('logplayer_shop')")
	output, _ := run("", "doctor", "--config", s.config("", "listen: 127.0.0.1:0\n"+config))
	check.Contains(t, output, "the slot logplayer_shop is gone")
}

func TestASourceWhoseEntryWasLostStartsOverByTheCommandsThatStatusShows(t *testing.T) {
	t.Parallel()
	s, server := newSite(t), pgtest.Start(t, "fsync = off")
	sql := func(statements string) string { return pgtest.SQL(t, server.URL("postgres"), statements) }
	sql("CREATE DATABASE copy")
	sql("CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (1)")
	config := fmt.Sprintf("sources: [{name: shop, url: %q, tables: [item]}]\ntargets: [{name: copy, url: %q}]", server.URL("postgres"), server.URL("copy"))
	d := s.start("", config).becomes("writer")
	d.run("wait", "--source", "shop", "--timeout", patience.String())
	output, _ := run("", "producer", "forget", "source:shop", "--yes", "--addr", d.Addr)
	check.Contains(t, output, "is a source in the config")
	check.OK(t, d.Stop(t.Context()))

	// An unclean election leaves a producer whose entry is past the log's end. This one has number 1 and index 127.
	other := check.Must(kgo.NewClient(cluster.ClientOptions()...))
	defer other.Close()
	check.OK(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: s.topic + "-state", Key: []byte("producer/source:shop"), Value: []byte{1 << 3, 1, 2 << 3, 127}}).FirstErr())
	sql("INSERT INTO item VALUES (2)")
	d = s.start("", config).becomes("writer")
	for _, remedy := range []string{"producer forget source:shop", "source recopy shop"} {
		d.await(remedy, func(st status) bool { return len(st.Sources) == 1 && strings.Contains(st.Sources[0].Error, remedy) })
		d.run(append(strings.Fields(remedy), "--yes")...)
	}
	d.run("wait", "--source", "shop", "--timeout", patience.String())
	check.Equal(t, pgtest.SQL(t, server.URL("copy"), "SELECT count(*) FROM item"), "2")
}
