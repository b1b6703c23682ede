//go:build kafka

package kafka

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

const (
	binary   = "../../bin/logplayer"
	patience = time.Minute
)

var (
	cluster *kafkatest.Cluster
	secrets string // a folder with ca.crt
)

// The initial delay keeps the brokers from applying retention. They would do so 30 s after each start, in the midst of
// whichever test runs then, so the tests delete records themselves.
const properties = `
group.initial.rebalance.delay.ms=0
log.initial.task.delay.ms=86400000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=5000
replica.lag.time.max.ms=5000
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
listener.name.secured.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.secured.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_app="sesame";
listener.name.secured.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location=`

func TestMain(m *testing.M) {
	secrets = check.Must(os.MkdirTemp("", "logplayer-kafka-"))
	defer os.RemoveAll(secrets)
	broker := filepath.Join(secrets, "broker")
	securetest.NewAuthority(filepath.Join(secrets, "ca")).Issue(broker, "broker", time.Hour)
	check.Must(0, os.WriteFile(broker+".pem", append(check.Must(os.ReadFile(broker+".key")), check.Must(os.ReadFile(broker+".crt"))...), 0o600))
	var err error
	cluster, err = kafkatest.Start(context.Background(), secrets, kafkatest.Options{Brokers: 3, Routes: 1 + routedDaemons, Properties: properties + broker + ".pem"})
	if err != nil {
		log.Panic(err)
	}
	defer cluster.Stop()
	m.Run()
}

// A ledger is a shard that counts each table's records, and notes any that is not its next.
type ledger struct {
	mu       sync.Mutex
	position span.Position
	next     map[string]int
	wrong    []string
	down     atomic.Bool
}

func (l *ledger) Position(context.Context, string) (span.Position, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.position, nil
}

func (l *ledger) Apply(_ context.Context, _ string, s span.Span) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down.Load() {
		return context.DeadlineExceeded
	} else if l.position != s.From() {
		return shard.ErrMoved
	}
	for e := range s.Entries() {
		for m := range e.Mutations() {
			if string(m.Value()) != strconv.Itoa(l.next[m.Table()]) {
				l.wrong = append(l.wrong, fmt.Sprintf("%s has %.20s at index %d", m.Table(), m.Value(), e.Index()))
			}
			l.next[strings.Clone(m.Table())]++
		}
	}
	l.position = s.To()
	return nil
}

func (l *ledger) count(table string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.next[table]
}

// A site is one log, with a ledger that its daemons feed.
type site struct {
	*testing.T
	*ledger
	topic, shard string
	sent         int // by add
}

var topics atomic.Int64

func newSite(t *testing.T) *site {
	s := &site{T: t, ledger: &ledger{next: map[string]int{}}, topic: fmt.Sprint("log-", topics.Add(1))}
	listener, served := check.Must(rpc.Listen("127.0.0.1:0", false)), make(chan error)
	go func() { served <- shard.Serve(t.Context(), listener, s.ledger, shard.Options{}) }()
	t.Cleanup(func() {
		check.OK(t, <-served)
		check.Equal(t, s.wrong, nil)
	})
	s.shard = listener.Addr().String()
	return s
}

func (s *site) url() string { return "kafka://" + cluster.Addrs() + "/" + s.topic }

// config writes a config for a daemon with an empty disk. Without more, its target is the ledger.
func (s *site) config(log, more string) string {
	if !strings.Contains(log, "url:") {
		log += fmt.Sprintf("url: %q", s.url())
	}
	path := filepath.Join(s.TempDir(), "logplayer.yaml")
	text := fmt.Sprintf("log: {%s}\n%s", log, cmp.Or(more, "targets: [{name: ledger, url: 'grpc://"+s.shard+"'}]"))
	check.OK(s, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type daemon struct {
	*proc.Server
	t *testing.T
}

func (s *site) start(log, more string) daemon {
	d := daemon{proc.New(binary, "serve", "--config", s.config(log, more)), s.T}
	check.OK(s, d.Start(s.Context()))
	s.Cleanup(func() {
		d.Kill()
		if s.Failed() {
			s.Logf("the daemon at %s said:\n%s", d.Addr, d.Output())
		}
	})
	return d
}

func run(input string, args ...string) (string, error) {
	cmd := exec.Command(binary, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (d daemon) run(args ...string) string {
	d.t.Helper()
	output, err := run("", append(args, "--addr", d.Addr)...)
	if err != nil {
		d.t.Fatalf("%v: %v: %s", args, err, output)
	}
	return output
}

func (d daemon) wait() { d.t.Helper(); d.run("wait", "--timeout", patience.String()) }

type status = *pb.StatusResponse

// await returns the first status that is as wanted.
func (d daemon) await(what string, wanted func(status) bool) (s status) {
	d.t.Helper()
	conn := check.Must(rpc.Dial(d.Addr))
	defer conn.Close()
	check.Eventually(d.t, patience, what, func() bool {
		time.Sleep(50 * time.Millisecond) // each look is several requests to Kafka
		var err error
		s, err = pb.NewAdminClient(conn).Status(d.t.Context(), new(pb.StatusRequest))
		return err == nil && wanted(s)
	})
	return s
}

func (d daemon) becomes(role string) daemon {
	d.t.Helper()
	said := map[string]string{"writer": "became the log's writer", "standby": "standing by"}[role]
	d.await("the role "+role, func(s status) bool { return s.Log.Role == role && strings.Contains(d.Output(), said) })
	return d
}

func (d daemon) halts(cause string) {
	d.t.Helper()
	d.await("a halt for: "+cause, func(s status) bool {
		return s.Targets[0].State == "halted" && strings.Contains(s.Targets[0].Error, cause)
	})
}

func (s *site) producer(name string, daemons ...daemon) *client.Producer {
	var addrs []string
	for _, d := range daemons {
		addrs = append(addrs, d.Addr)
	}
	c := check.Must(client.New(strings.Join(addrs, ","), client.Options{ReconnectFor: patience}))
	s.Cleanup(func() { c.Close() })
	p, err := c.Producer(s.Context(), client.ProducerOptions{Name: name})
	check.OK(s, err)
	return p
}

// add appends the table t's next records, each in a batch of its own, and returns the last index.
func (s *site) add(p *client.Producer, n int) (index uint64) {
	s.Helper()
	for range n {
		_, err := p.Append(s.Context(), span.Put("t", nil, []byte(strconv.Itoa(s.sent))))
		check.OK(s, err)
		index, err = p.Flush(s.Context())
		check.OK(s, err)
		s.sent++
	}
	return index
}

func (s *site) storedPosition() span.Position { return check.Must(s.Position(s.Context(), "")) }

// createOn makes a topic whose first broker leads, and which allows unclean elections.
func (s *site) createOn(topic, cleanupPolicy string, brokers ...*kafkatest.Broker) {
	var ids []int32
	for _, b := range brokers {
		ids = append(ids, b.ID)
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: ids}},
		Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "unclean.leader.election.enable", Value: new("true")}, {Name: "cleanup.policy", Value: &cleanupPolicy},
		},
	}}
	check.Equal(s, check.Must(request.RequestWith(s.Context(), cluster.Client)).Topics[0].ErrorCode, 0)
}

func (s *site) partition() kadm.PartitionDetail { return s.partitionOf(s.topic) }

func (s *site) partitionOf(topic string) kadm.PartitionDetail {
	return check.Must(cluster.Admin.Metadata(s.Context(), topic)).Topics[topic].Partitions[0]
}

func (s *site) set(topic, key, value string) {
	altered := check.Must(cluster.Admin.AlterTopicConfigs(s.Context(), []kadm.AlterConfig{{Name: key, Value: &value}}, topic))
	check.OK(s, altered[0].Err)
}

// awaitSave returns once the state topic has the notes up to an index.
func (s *site) awaitSave(index uint64) {
	saved := check.Must(kgo.NewClient(cluster.ClientOptions(kgo.ConsumeTopics(s.topic+"-state"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...))
	defer saved.Close()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	for upTo := uint64(0); upTo < index; {
		fetches := saved.PollFetches(ctx)
		check.OK(s, ctx.Err())
		for r := range fetches.RecordsAll() {
			if string(r.Key) == "saved" {
				upTo = check.Must(strconv.ParseUint(string(r.Value), 10, 64))
			}
		}
	}
}

// trim gives the writer time to save, as retention does.
func (s *site) trim(index uint64) {
	s.awaitSave(index)
	var offsets kadm.Offsets
	offsets.AddOffset(s.topic, 0, int64(index), -1)
	check.OK(s, check.Must(cluster.Admin.DeleteRecords(s.Context(), offsets)).Error())
}

// heal starts brokers, and waits until every partition has all its replicas.
func (s *site) heal(brokers ...*kafkatest.Broker) {
	for _, b := range brokers {
		check.OK(s, b.Start())
	}
	check.OK(s, cluster.Await(s.Context(), len(cluster.Brokers)))
	check.Eventually(s, patience, "all replicas in sync", func() (whole bool) {
		time.Sleep(200 * time.Millisecond)
		topics, err := cluster.Admin.ListTopicsWithInternal(s.Context())
		whole = err == nil
		topics.EachPartition(func(p kadm.PartitionDetail) { whole = whole && len(p.ISR) == len(p.Replicas) })
		return whole
	})
}
