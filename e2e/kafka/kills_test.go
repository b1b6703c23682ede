//go:build kafka

package kafka

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// These tests kill brokers, so none runs beside another.

func TestKillsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	s := newSite(t)
	writer := s.start("", "targets: []").becomes("writer")
	standby := s.start("", "targets: []").becomes("standby")
	players := []daemon{s.start("writer: false,", ""), s.start("writer: false,", "")}

	var load sync.WaitGroup
	var done atomic.Bool
	defer load.Wait()
	defer done.Store(true)
	sent := make([]int, 4)
	for i := range sent {
		p := s.producer([]string{"", "named-" + strconv.Itoa(i)}[i%2], writer, standby)
		load.Go(func() {
			for ; !done.Load(); sent[i]++ {
				if _, err := p.Append(t.Context(), span.Put(strconv.Itoa(i), nil, []byte(strconv.Itoa(sent[i])))); err != nil {
					break
				}
				time.Sleep(time.Millisecond)
			}
			if err := p.Close(t.Context()); err != nil {
				t.Errorf("producer %d: %v", i, err)
			}
		})
	}
	flows := func(after string) {
		began := time.Now()
		for i := range sent {
			before := s.count(strconv.Itoa(i))
			check.Eventually(t, patience, "records after "+after, func() bool { return s.count(strconv.Itoa(i)) > before+50 })
		}
		t.Logf("all producers flow %v after %s", time.Since(began).Round(time.Millisecond), after)
	}
	flows("the start")

	leader := cluster.Broker(s.partition().Leader)
	leader.Kill()
	defer s.heal(leader)
	check.OK(t, cluster.Await(t.Context(), 2))
	flows("Kafka chose a new leader")
	if standby.await("a status", func(status) bool { return true }).Log.Role == "writer" {
		writer, standby = standby, writer // the broker was the group's coordinator too
	}
	writer.Kill()
	standby.becomes("writer")
	flows("the standby took over")
	players[0].Kill()
	flows("a player's kill")

	done.Store(true)
	load.Wait()
	players[1].wait()
	for i, n := range sent {
		check.Equal(t, s.count(strconv.Itoa(i)), n)
	}
}

func TestAnUncleanElectionHaltsWhoeverIsPastTheLoss(t *testing.T) {
	s, idle := newSite(t), newSite(t)
	leader, follower := cluster.Brokers[0], cluster.Brokers[1]
	for _, each := range []*site{s, idle} {
		each.createOn(each.topic, "delete", leader, follower)
	}
	behind := newSite(t)
	d, quiet := s.start("", ""), idle.start("", "")
	slow := s.start("writer: false,", "targets: [{name: behind, url: 'grpc://"+behind.shard+"'}]")
	kept, lost := s.producer("kept", d), s.producer("lost", d)
	s.add(kept, 2)
	idleProducer := idle.producer("", quiet)
	idleEnd := idle.add(idleProducer, 1) + 1
	slow.wait()
	quiet.wait()
	behind.down.Store(true)
	output, _ := s.doctor("")
	check.Contains(t, output, "allows unclean elections")

	follower.Kill()
	check.Eventually(t, patience, "a lone leader", func() bool { return slices.Equal(s.partition().ISR, []int32{leader.ID}) })
	past := s.add(lost, 3)
	d.wait()
	leader.Kill()
	defer s.heal(leader)
	check.OK(t, follower.Start())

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
	halted := s.storedPosition()
	s.trim(halted.Index())
	d.Kill()
	s.start("", "").halts("another timeline")
	check.Equal(t, s.storedPosition(), halted)

	// The other log has had a new leader since its last record, so trimming it all leaves no trace of that one's epoch.
	idle.trim(idleEnd)
	quiet.Kill()
	quiet = idle.start("", "")
	quiet.wait()
	idle.add(idle.producer("", quiet.becomes("writer")), 1)
	quiet.wait()
	check.Equal(t, idle.count("t"), 2)
	check.Equal(t, strings.Contains(quiet.Output(), "halted"), false)
}

func TestAWriterRefusesAStateTopicThatHasLostRecords(t *testing.T) {
	// One writer lives through the election, another starts after it, and the third log loses a schema.
	running, restarted, typed := newSite(t), newSite(t), newSite(t)
	leader, follower := cluster.Brokers[0], cluster.Brokers[1]
	daemons := map[*site]daemon{}
	appendAs := func(s *site, producer string) (string, error) {
		return run(fmt.Sprintf(`{"table":%q,"value":0}`, producer), "append", "--producer", producer, "--addr", daemons[s].Addr)
	}
	for _, s := range []*site{running, restarted, typed} {
		s.createOn(s.topic, "delete", cluster.Brokers[2])
		s.createOn(s.topic+"-state", "compact", leader, follower)
		daemons[s] = s.start("", "").becomes("writer")
		check.Must(appendAs(s, "early"))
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
	}
	daemons[restarted].Kill()
	leader.Kill()
	check.OK(t, follower.Start())
	s := restarted
	check.Eventually(t, patience, "the unclean election", func() bool { return s.partitionOf(s.topic+"-state").Leader == follower.ID })
	s.heal(leader)

	refuses := func(s *site, cause string) string {
		t.Helper()
		return daemons[s].await(cause, func(st status) bool { return strings.Contains(st.Log.Error, cause) }).Log.Error
	}
	const lost = "-state has lost records"
	output, _ := s.doctor("")
	check.Contains(t, output, lost)
	for _, s := range []*site{running, typed} {
		check.Eventually(t, patience, "a refusal", func() bool {
			output, _ := appendAs(s, "other")
			return strings.Contains(output, lost)
		})
		check.Equal(t, s.count("other"), 0)
	}
	check.Contains(t, refuses(typed, lost), "schemas", "Start a new log")
	daemons[s] = s.start("", "")
	_, remedy, _ := strings.Cut(refuses(s, lost), "set log.")
	remedy = strings.Replace(strings.Split(remedy, ",")[0], " to", ":", 1)
	output, _ = appendAs(s, "late")
	check.Contains(t, output, lost)

	// The refusal outlasts the entries that showed the loss, and only the number that it names ends it.
	s.trim(daemons[s].await("a status", func(status) bool { return true }).Log.Last)
	daemons[s].Kill()
	daemons[s] = s.start("accept_state_loss: 1,", "")
	refuses(s, lost)
	for _, setting := range []string{remedy + ",", ""} {
		check.OK(t, daemons[s].Stop(t.Context()))
		daemons[s] = s.start(setting, "").becomes("writer")
	}
	check.Must(appendAs(s, "early"))
	check.Must(appendAs(s, "other"))
	daemons[s].wait()
	check.Equal(t, []int{s.count("early"), s.count("late"), s.count("other")}, []int{1, 1, 1})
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
