//go:build kafka

package kafka

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// These tests kill brokers, so none runs beside another.

func TestAnUncleanElectionHaltsWhoeverIsPastTheLoss(t *testing.T) {
	s, idle := newSite(t), newSite(t)
	leader, follower := cluster.Brokers[0], cluster.Brokers[1]
	for _, each := range []*site{s, idle} {
		each.createOn(each.topic, "delete", leader, follower)
	}
	source := &topicSource{T: t, topic: s.topic + "-source", sent: map[int32]int{}}
	s.createOn(source.topic, "delete", leader, follower)
	source.add(source.producer(), 1, 0)
	source.follow("", "")
	behind := newSite(t)
	d, quiet := s.start("", ""), idle.start("", "")
	slow := s.start("writer: false,", "targets: [{name: behind, url: 'grpc://"+behind.shard+"'}]")
	kept, lost := s.producer("kept", d), s.producer("lost", d)
	s.add(kept, 2)
	idleProducer := idle.producer("", quiet)
	idle.awaitSave(idle.add(idleProducer, 1))
	slow.wait()
	quiet.wait()
	// A writer may begin a new term when a broker dies, and the election would lose that record too.
	quiet.Kill()
	quiet = idle.start("writer: false,", "")
	quiet.wait()
	behind.down.Store(true)
	output, _ := s.doctor("")
	check.Contains(t, output, "allows unclean elections")

	follower.Kill()
	check.Eventually(t, patience, "a lone leader", func() bool { return slices.Equal(s.partition().ISR, []int32{leader.ID}) })
	past := s.add(lost, 3)
	d.wait()
	s.awaitSave(past)
	source.add(source.producer(), 2, 0)
	check.Eventually(t, patience, "the records that will be lost", func() bool { return len(source.arrived()[0]) == 3 })
	source.Kill()
	leader.Kill()
	check.OK(t, follower.Start())

	// A source that starts over takes the records which have got the lost ones' offsets.
	source.add(source.producer(), 3, 0)
	check.OK(t, source.Start(t.Context()))
	source.awaitHalt("has lost its records from offset 1 on")
	source.run("source", "recopy", "in", "--yes")
	check.Equal(t, source.arrived()[0], []int{0, 1, 2, 3, 4, 5})

	// The writer fills the same offsets with other records, and goes past them.
	s.sent = 2
	for index := uint64(0); index <= past; {
		index = s.add(kept, 1)
	}
	d.halts("another timeline")
	check.Equal(t, s.count("t"), 5)
	_, _ = lost.Append(t.Context()) // it may have failed already
	_, err := lost.Append(t.Context())
	if err == nil {
		err = lost.Close(t.Context())
	}
	check.Error(t, err, fmt.Sprintf("the log has lost entry %d", past))
	behind.down.Store(false)
	slow.wait()
	check.Equal(t, behind.count("t"), s.sent)

	// Retention takes the records that showed the other timeline, and the daemon forgets all that it knew.
	s.heal(leader) // which could not find where to cut its own log afterwards
	halted := s.storedPosition()
	s.trim(halted.Index())
	d.Kill()
	s.start("", "").halts("another timeline")
	check.Equal(t, s.storedPosition(), halted)

	// The other log has had a new leader since its last record, so trimming it all leaves no trace of that one's epoch.
	quiet.wait()
	idle.trim(idle.storedPosition().Index())
	quiet.Kill()
	quiet = idle.start("", "")
	quiet.wait()
	idle.add(idle.producer("", quiet.becomes("writer")), 1)
	quiet.wait()
	check.Equal(t, idle.count("t"), 2)
	check.Equal(t, strings.Contains(quiet.Output(), "halted"), false)
}

func TestAStateTopicThatHasLostRecordsIsMadeUpFromTheLog(t *testing.T) {
	// One writer lives through the election, and another starts after it. The other logs no longer have what was lost.
	running, restarted, trimmed, typed := newSite(t), newSite(t), newSite(t), newSite(t)
	leader, follower := cluster.Brokers[0], cluster.Brokers[1]
	daemons := map[*site]daemon{}
	appendAs := func(s *site, producer string) (string, error) {
		return run(fmt.Sprintf(`{"table":%q,"value":0}`, producer), "append", "--producer", producer, "--addr", daemons[s].Addr)
	}
	end := func(s *site) uint64 { return daemons[s].await("a status", func(status) bool { return true }).Log.Last }
	for _, s := range []*site{running, restarted, trimmed, typed} {
		s.createOn(s.topic, "delete", cluster.Brokers[2])
		s.createOn(s.topic+"-state", "compact", leader, follower)
		daemons[s] = s.start("", "").becomes("writer")
		check.Must(appendAs(s, "early"))
		s.awaitSave(end(s))
	}
	follower.Kill()
	for s := range daemons {
		check.Eventually(t, patience, "a lone leader", func() bool { return slices.Equal(s.partitionOf(s.topic+"-state").ISR, []int32{leader.ID}) })
	}
	daemons[typed].becomes("writer").run("table", "create", "events", "--columns", "n:long")
	for s, d := range daemons {
		d.becomes("writer")
		check.Must(appendAs(s, "late"))
		d.wait()
		s.awaitSave(end(s))
	}
	trimmed.trim(end(trimmed))
	typed.trim(end(typed))
	check.Must(appendAs(typed, "last"))
	for _, s := range []*site{restarted, trimmed, typed} {
		daemons[s].Kill()
	}
	leader.Kill()
	check.OK(t, follower.Start())
	for s := range daemons {
		check.Eventually(t, patience, "the unclean election", func() bool { return s.partitionOf(s.topic+"-state").Leader == follower.ID })
	}
	running.heal(leader)

	// The running writer notices at its next save.
	terms := strings.Count(daemons[running].Output(), "became the log's writer")
	check.Eventually(t, patience, "another term", func() bool {
		_, _ = appendAs(running, "early") // its term may end under this
		time.Sleep(time.Second)
		return strings.Count(daemons[running].Output(), "became the log's writer") > terms
	})
	for _, s := range []*site{restarted, trimmed, typed} {
		daemons[s] = s.start("", "")
	}
	for _, s := range []*site{running, restarted} {
		daemons[s].becomes("writer")
		check.Must(appendAs(s, "late"))
		daemons[s].wait()
		check.Equal(t, []int{s.count("early"), s.count("late")}, []int{1, 1})
	}

	const lost = "-state lacks their notes"
	refuses := func(s *site, cause string) string {
		t.Helper()
		return daemons[s].await(cause, func(st status) bool { return strings.Contains(st.Log.Error, cause) }).Log.Error
	}
	accept := func(s *site) {
		_, remedy, _ := strings.Cut(refuses(s, lost), "set log.")
		daemons[s].Kill()
		daemons[s] = s.start(strings.Replace(strings.Split(remedy, ",")[0], " to", ":", 1)+",", "")
	}
	s := trimmed
	output, _ := s.doctor("")
	check.Contains(t, output, lost)
	refuses(s, lost)
	output, _ = appendAs(s, "late")
	check.Contains(t, output, lost)
	accept(typed)
	accept(s)
	check.OK(t, daemons[s].becomes("writer").Stop(t.Context()))
	daemons[s] = s.start("", "").becomes("writer")
	check.Must(appendAs(s, "early"))
	check.Must(appendAs(s, "other"))
	daemons[s].wait()
	check.Equal(t, []int{s.count("early"), s.count("late"), s.count("other")}, []int{1, 1, 1})
	check.Contains(t, refuses(typed, "schemas that entries need"), "Start a new log")
}

func TestALogThatIsMadeWhileBrokersAreDownHasThreeReplicas(t *testing.T) {
	s := newSite(t)
	cluster.Brokers[1].Kill()
	cluster.Brokers[2].Kill()
	check.OK(t, cluster.Await(t.Context(), 1))
	d := s.start("url: 'kafka://"+cluster.Brokers[0].Addr+"/"+s.topic+"',", "")
	check.Eventually(t, patience, "the topics, or a word on why they wait", func() bool {
		return strings.Count(d.Output(), "made a topic") == 2 || strings.Contains(d.Output(), "cannot write the log")
	})
	s.heal(cluster.Brokers[1], cluster.Brokers[2])
	s.add(s.producer("", d.becomes("writer")), 1)
	output, _ := s.doctor("")
	check.Contains(t, output, s.topic+" has 3 replicas in sync, and needs 2", s.topic+"-state has 3 replicas in sync, and needs 2")
}

func TestAFrozenBrokerThatLeadsNothingOfTheLogFailsNoRead(t *testing.T) {
	s := newSite(t)
	frozen, others := cluster.Brokers[0], cluster.Brokers[1:]
	s.createOn(s.topic, "delete", others...)
	s.createOn(s.topic+"-state", "compact", others...)
	s.add(s.producer("", s.start("", "targets: []")), 1)
	player := s.start("writer: false,", "targets: []")
	player.run("read")

	check.OK(t, syscall.Kill(frozen.Pid(), syscall.SIGSTOP))
	defer s.heal()
	defer func() { check.OK(t, syscall.Kill(frozen.Pid(), syscall.SIGCONT)) }()
	conn := check.Must(rpc.Dial(player.Addr))
	defer conn.Close()
	for range 12 {
		_, err := remote.Over(conn).Describe(t.Context(), 0)
		check.OK(t, err)
	}
}
