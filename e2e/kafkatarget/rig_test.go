//go:build kafka && postgres

package kafkatarget

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

const patience = 2 * time.Minute

var (
	cluster *kafkatest.Cluster
	binary  = check.Must(filepath.Abs("../../bin/logplayer"))
)

const properties = `
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=100
log.initial.task.delay.ms=100
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true`

func TestMain(m *testing.M) {
	dir := check.Must(os.MkdirTemp("", "logplayer-kafkatarget-"))
	defer os.RemoveAll(dir)
	var err error
	cluster, err = kafkatest.Start(context.Background(), dir, kafkatest.Options{Brokers: 1, Properties: properties})
	if err != nil {
		log.Panic(err)
	}
	defer cluster.Stop()
	m.Run()
}

func urlOf(topic string) string { return "kafka://" + cluster.Addrs() + "/" + topic }

// createTopic takes settings as pairs of a name and a value.
func createTopic(t *testing.T, name string, partitions int32, settings ...string) {
	config := map[string]*string{}
	for pair := range slices.Chunk(settings, 2) {
		config[pair[0]] = &pair[1]
	}
	_, err := cluster.Admin.CreateTopic(t.Context(), partitions, 1, config, name)
	check.OK(t, err)
	check.Eventually(t, patience, "topic "+name, func() bool { return exists(t, name) })
}

func deleteTopic(t *testing.T, name string) {
	_, err := cluster.Admin.DeleteTopic(t.Context(), name)
	check.OK(t, err)
	check.Eventually(t, patience, "no topic "+name, func() bool { return !exists(t, name) })
}

func exists(t *testing.T, topic string) bool {
	return check.Must(cluster.Admin.Metadata(t.Context(), topic)).Topics.Has(topic)
}

func setConfig(t *testing.T, topic, key, value string) {
	check.OK(t, check.Must(cluster.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: key, Value: &value}}, topic))[0].Err)
}

// committed returns what a read_committed consumer gets of a topic, by partition and in order. It first waits for the
// markers of the commits that Kafka has acknowledged.
func committed(t *testing.T, topic string) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	committing := func() []string {
		return check.Must(cluster.Admin.ListTransactions(ctx, nil, []string{"PrepareCommit", "PrepareAbort"})).TransactionalIDs()
	}
	for ids := committing(); len(ids) > 0; {
		still := committing()
		ids = slices.DeleteFunc(ids, func(id string) bool { return !slices.Contains(still, id) })
	}
	ends, _ := cluster.Admin.ListCommittedOffsets(ctx, topic) // a topic that is not there has no records
	left := map[int32]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		if end.Err == nil && end.Offset > 0 {
			left[end.Partition] = end.Offset
		}
	})
	consumer := check.Must(kgo.NewClient(cluster.ClientOptions(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(10*time.Millisecond))...))
	defer consumer.Close()
	for len(left) > 0 {
		fetches := consumer.PollFetches(ctx)
		check.OK(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() && r.Offset < left[r.Partition] {
				records = append(records, r)
			}
			if r.Offset+1 >= left[r.Partition] {
				delete(left, r.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}

func header(r *kgo.Record, key string) string {
	if i := slices.IndexFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == key }); i >= 0 {
		return string(r.Headers[i].Value)
	}
	return ""
}

// plain describes a topic's records of the plain format.
func plain(t *testing.T, topic string) (lines []string) {
	t.Helper()
	show := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("'%.40s'", b)
	}
	for _, r := range committed(t, topic) {
		lines = append(lines, strings.Join([]string{header(r, "logplayer.op"), header(r, "logplayer.table"), show(r.Key), show(r.Value)}, " "))
	}
	return lines
}

type daemon struct {
	*proc.Server
	t      *testing.T
	config string
}

func startDaemon(t *testing.T, format string, args ...any) daemon {
	d := daemon{t: t, config: filepath.Join(t.TempDir(), "logplayer.yaml")}
	check.OK(t, os.WriteFile(d.config, fmt.Appendf(nil, "listen: 127.0.0.1:0\n"+format, args...), 0o600))
	d.Server = proc.New(binary, "serve", "--config", d.config)
	check.OK(t, d.Start(t.Context()))
	t.Cleanup(func() {
		d.Kill()
		if t.Failed() {
			t.Logf("the daemon said:\n%s", d.Output())
		}
	})
	return d
}

func run(args ...string) (string, error) {
	output, err := exec.Command(binary, args...).CombinedOutput()
	return string(output), err
}

func (d daemon) run(command string) string {
	d.t.Helper()
	output, err := run(append(strings.Fields(command), "--addr", d.Addr)...)
	if err != nil {
		d.t.Fatalf("%s: %v: %s", command, err, output)
	}
	return output
}

func (d daemon) wait() { d.t.Helper(); d.run("wait --source shop --timeout " + patience.String()) }

func (d daemon) awaitStatus(text string) {
	d.t.Helper()
	check.Eventually(d.t, patience, text, func() bool {
		time.Sleep(100 * time.Millisecond)
		output, _ := run("status", "--addr", d.Addr) // it fails while a target is halted
		return strings.Contains(strings.Join(strings.Fields(output), " "), text)
	})
}

func (d daemon) doctor() string {
	output, _ := run("doctor", "--config", d.config) // it fails if it finds a fault
	return strings.Join(strings.Fields(output), " ")
}
