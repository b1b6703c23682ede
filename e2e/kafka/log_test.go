//go:build kafka

package kafka

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/txlogtest"
	"github.com/logplayer/logplayer/span"
)

func TestKeepsTheContract(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	txlogtest.Run(t, txlogtest.Subject{
		Writer: daemontest.Start(t, fmt.Sprintf("log: {url: %q}", s.url())),
		Reader: daemontest.Start(t, fmt.Sprintf("log: {url: %q, writer: false}", s.url())),
		Trim:   s.trim,
	})
}

// entryAt returns the record of an index, as an ordinary consumer gets it.
func (s *site) entryAt(index uint64) *kgo.Record {
	from := map[string]map[int32]kgo.Offset{s.topic: {0: kgo.NewOffset().At(int64(index) - 1)}}
	consumer := check.Must(kgo.NewClient(cluster.ClientOptions(kgo.ConsumePartitions(from))...))
	defer consumer.Close()
	return consumer.PollRecords(s.Context(), 1).Records()[0]
}

func TestAnEntryInTheWrongPlaceIsAHole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d := s.start("", "")
	p := s.producer("", d)
	entry := s.entryAt(s.add(p, 3))
	other := check.Must(kgo.NewClient(cluster.ClientOptions()...))
	defer other.Close()
	copied := &kgo.Record{Topic: s.topic, Value: entry.Value, Headers: entry.Headers}
	check.OK(t, other.ProduceSync(t.Context(), copied).FirstErr())
	d.await("no lag at the hole", func(st status) bool {
		return st.Targets[0].GetIndex() > uint64(copied.Offset) && st.Targets[0].GetPending() == 0
	})
	s.add(p, 2)
	d.wait()
	check.Equal(t, s.count("t"), 5)
	check.Equal(t, strings.Count(d.run("read"), "\n"), 5)
	check.Contains(t, d.Output(), fmt.Sprintf("offset %d is not as expected", copied.Offset))
}

func TestARecordOfAnotherProgramIsNeverSkippedSilently(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d := s.start("", "")
	p := s.producer("", d)
	s.add(p, 1)
	other := check.Must(kgo.NewClient(cluster.ClientOptions()...))
	defer other.Close()
	foreign := &kgo.Record{Topic: s.topic, Value: []byte("hello")}
	check.OK(t, other.ProduceSync(t.Context(), foreign).FirstErr())
	s.add(p, 1)
	d.halts(fmt.Sprintf("the record at offset %d of topic %s is no entry", foreign.Offset, s.topic))
	d.run("target", "seek", "ledger", fmt.Sprint(foreign.Offset+1), "--yes")
	d.wait()
	check.Equal(t, s.count("t"), 2)
}

func TestATermOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d := s.start("", "")
	p := s.producer("", d)
	s.add(p, 1)
	for range 2 {
		old := s.partition()
		var order kadm.AlterPartitionAssignmentsReq
		order.Assign(s.topic, 0, append(old.Replicas[1:], old.Replicas[0]))
		check.Must(cluster.Admin.AlterPartitionAssignments(t.Context(), order))
		check.Eventually(t, patience, "another leader", func() bool {
			check.Must(cluster.Admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{s.topic: {0: {}}}))
			s.add(p, 1)
			return s.partition().Leader != old.Leader
		})
		s.add(p, 1)
	}
	d.wait()
	check.Equal(t, s.count("t"), s.sent)
	check.Equal(t, strings.Count(d.Output(), "became the log's writer"), 1)
}

func TestRetentionIsForetoldAndHaltsTheTargetThatItPasses(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d := s.start("retain: 1h, max_bytes: 1MiB,", "")
	p := s.producer("", d)
	s.add(p, 1)
	d.wait()
	s.down.Store(true)
	warns := func(text string) {
		t.Helper()
		d.await("the warning: "+text, func(st status) bool { return strings.Contains(st.Targets[0].Advice, text) })
	}
	for range 7 {
		check.Must(p.Append(t.Context(), span.Put("t", nil, make([]byte, 100<<10))))
	}
	last := check.Must(p.Flush(t.Context()))
	warns("Retention will soon reach it: Kafka keeps 1 MiB of the log, and it lacks about")
	s.set(s.topic, "retention.bytes", "-1")
	s.set(s.topic, "retention.ms", "2000")
	warns("Kafka keeps an entry for 2s, and the oldest that it lacks is")
	s.trim(last)
	d.halts("the log now starts at")
	output, _ := run("", "read", "--from", "1", "--addr", d.Addr)
	check.Contains(t, output, "entry 1 is trimmed")
}

func TestTheEntryLimitFollowsTheTopic(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	check.Must(cluster.Admin.CreateTopic(t.Context(), 1, 3, map[string]*string{"max.message.bytes": new("100000")}, s.topic))
	d := s.start("", "targets: []")
	line := func(size int) string { return `{"table":"t","value":"` + strings.Repeat("x", size) + "\"}\n" }
	output, _ := run(line(98_900)+line(99_000), "append", "--addr", d.Addr)
	check.Contains(t, output, "line 2", "over the limit of 97 KiB for an entry of kafka://", "appended 1 transaction")
	output, _ = s.doctor("")
	check.Contains(t, output, "limits an entry to 97 KiB", "has min.insync.replicas=1", "-state has 3 replicas in sync, and needs 2", "keeps entries for 168h0m0s")

	s.set(s.topic, "max.message.bytes", "200000")
	check.Eventually(t, patience, "a larger entry", func() bool {
		time.Sleep(500 * time.Millisecond)
		_, err := run(line(150_000), "append", "--addr", d.Addr)
		return err == nil
	})
	check.Equal(t, strings.Count(d.run("read"), "\n"), 2)
}

func TestTopicsThatWouldLoseDataAreNotWritten(t *testing.T) {
	t.Parallel()
	for cause, prepare := range map[string]func(*site){
		"each must have one": func(s *site) { check.Must(cluster.Admin.CreateTopic(t.Context(), 2, 3, nil, s.topic)) },
		"compaction would take entries out of the log": func(s *site) {
			check.Must(cluster.Admin.CreateTopic(t.Context(), 1, 3, map[string]*string{"cleanup.policy": new("compact")}, s.topic))
		},
		"so it would forget producers and schemas": func(s *site) {
			check.Must(cluster.Admin.CreateTopics(t.Context(), 1, 3, nil, s.topic, s.topic+"-state"))
		},
		"has records that": func(s *site) {
			check.Must(cluster.Admin.CreateTopic(t.Context(), 1, 3, nil, s.topic))
			other := check.Must(kgo.NewClient(cluster.ClientOptions(kgo.UnknownTopicRetries(-1))...))
			defer other.Close()
			check.OK(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: s.topic, Value: []byte("hello")}).FirstErr())
		},
		"was deleted and made again": func(s *site) {
			d := s.start("", "").becomes("writer")
			check.OK(t, d.Stop(t.Context()))
			check.Must(cluster.Admin.DeleteTopic(t.Context(), s.topic))
			check.Must(cluster.Admin.CreateTopic(t.Context(), 1, 3, nil, s.topic))
		},
	} {
		s := newSite(t)
		prepare(s)
		d := s.start("", "")
		d.await(cause, func(st status) bool { return strings.Contains(st.Log.Error, cause) })
		output, _ := run(`{"table":"t","value":0}`, "append", "--addr", d.Addr)
		check.Contains(t, output, cause)
		output, _ = s.doctor("")
		check.Contains(t, output, cause)
		d.Kill()
	}
}

func TestTLSAndSASL(t *testing.T) {
	t.Setenv("RIGHT", "sesame")
	t.Setenv("WRONG", "barley")
	user := kadm.UpsertSCRAM{User: "app", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: "sesame"}
	check.OK(t, check.Must(cluster.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{user})).Error())
	s := newSite(t)
	log := func(tls, mechanism, password string) string {
		return fmt.Sprintf("url: 'kafka://%s/%s', tls: %s, sasl: {mechanism: %s, user: app, password: {env: %s}}", cluster.Brokers[0].Secured, s.topic, tls, mechanism, password)
	}
	trusted := "{ca: " + secrets + "/ca.crt}"
	for _, mechanism := range []string{"plain", "scram-sha-512"} {
		d := s.start(log(trusted, mechanism, "RIGHT"), "").becomes("writer")
		s.add(s.producer("", d), 1)
		d.wait()
		check.OK(t, d.Stop(t.Context()))
	}
	check.Equal(t, s.count("t"), 2)
	for cause, log := range map[string]string{"SASL_AUTHENTICATION_FAILED": log(trusted, "plain", "WRONG"), "unknown authority": log("true", "plain", "RIGHT")} {
		output, _ := s.doctor(log)
		check.Contains(t, output, cause)
		check.Equal(t, strings.Contains(output, "barley"), false)
	}
}

func TestAFrozenWriterDoesNotTakeTheLogBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := s.start("", "").becomes("writer")
	standby := s.start("", "").becomes("standby")
	output, _ := run(`{"table":"t","value":0}`, "append", "--addr", standby.Addr)
	check.Contains(t, output, "it is not the log's writer now: another daemon is")
	p := s.producer("named", old, standby)
	s.add(p, 2)

	// This is in the old writer's socket when it wakes, and it tries to commit it.
	old.Signal(syscall.SIGSTOP)
	check.Must(p.Append(t.Context(), span.Put("t", nil, []byte("2"))))
	s.sent++
	standby.becomes("writer")
	old.Signal(syscall.SIGCONT)
	s.add(p, 5)
	old.becomes("standby")
	s.add(p, 5)
	old.wait()
	check.Equal(t, s.count("t"), 13)
	check.Equal(t, strings.Count(old.Output(), "became the log's writer"), 1)
}

func TestADaemonWhoseTablesDoNotFitLetsAnotherWrite(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const tables = "tables: [{name: fine, columns: 'n:long'}, {name: events, columns: 'id:%s'}]"
	first := s.start("", fmt.Sprintf(tables, "long")).becomes("writer")
	unfit := s.start("", fmt.Sprintf(tables, "string")).becomes("standby")
	check.OK(t, first.Stop(t.Context()))
	unfit.await("the cause", func(st status) bool { return strings.Contains(st.Log.Error, `column "id" is long in the table`) })
	check.OK(t, first.Start(t.Context()))
	s.add(s.producer("", unfit, first), 1)
	check.Equal(t, strings.Contains(unfit.Output(), "became the log's writer"), false)
}

// With nobody to take its place, it loses its seat and is given it again within a moment.
func TestALoneWriterThatWasFrozenWritesAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d := s.start("", "").becomes("writer")
	p := s.producer("", d)
	d.Signal(syscall.SIGSTOP)
	check.Eventually(t, patience, "the end of its session", func() bool {
		time.Sleep(200 * time.Millisecond)
		groups, err := cluster.Admin.DescribeGroups(t.Context(), "logplayer-"+s.topic)
		return err == nil && len(groups["logplayer-"+s.topic].Members) == 0
	})
	d.Signal(syscall.SIGCONT)
	s.add(p, 2)
	d.wait()
	check.Equal(t, s.count("t"), 2)
}
