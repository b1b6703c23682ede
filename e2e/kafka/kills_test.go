//go:build kafka

package kafka

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/check"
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
		request := kmsg.NewPtrCreateTopicsRequest()
		request.Topics = []kmsg.CreateTopicsRequestTopic{{
			Topic: each.topic, NumPartitions: -1, ReplicationFactor: -1,
			ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{leader.ID, follower.ID}}},
			Configs:           []kmsg.CreateTopicsRequestTopicConfig{{Name: "unclean.leader.election.enable", Value: new("true")}},
		}}
		check.Equal(t, check.Must(request.RequestWith(t.Context(), cluster.Client)).Topics[0].ErrorCode, 0)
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
	output, _ := run("", "doctor", "--config", s.config("", "listen: 127.0.0.1:0"))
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
