package player_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func (r *rig) setTargets(targets []player.Target) {
	r.t.Helper()
	check.OK(r.t, r.player.SetTargets(r.t.Context(), targets))
}

func TestPausedTargetGetsNothingAndKeepsItsHold(t *testing.T) {
	play(t, func(r *rig) {
		r.append(3, 0, 1)
		r.checkDelivered()
		time.Sleep(10 * time.Second)
		r.shards[0].paused = true
		r.setTargets(r.targets())
		r.append(5, 0, 1)
		time.Sleep(2 * time.Minute)
		r.stopPlayer()
		r.player, r.stopPlayer = r.startPlayer()
		time.Sleep(time.Minute)

		s := r.status(0)
		check.Equal(t, fmt.Sprintln(s.State, s.Index, s.Checked, s.Err, s.Failures), "paused 3 true <nil> 0\n")
		check.Equal(t, r.log.Holds(), map[string]uint64{"kv-0": 3, "kv-1": 8})
		check.OK(t, r.log.SetHolds(r.t.Context(), []txlog.Hold{{Name: "kv-0", At: r.log.Info().Base}}))
		time.Sleep(time.Minute)
		check.Equal(t, r.log.Holds()["kv-0"], 0)
		r.shards[0].paused = false
		r.setTargets(r.targets())
		r.checkDelivered()
	})
}

// The log is remote, so a new selector needs a new stream from it.
func TestTargetsComeAndGoUnderLoadWithoutDisturbingAnother(t *testing.T) {
	play(t, func(r *rig) {
		synctest.Wait()
		dials := r.shards[0].dials.Load()
		for round := range 20 {
			r.append(3, 0, 1)
			r.setTargets(r.targets()[:1+round%2])
			r.append(2, 1, 0)
			if round%3 == 0 {
				time.Sleep(time.Second)
			}
		}
		r.checkDelivered()
		check.Equal(t, r.shards[0].dials.Load(), dials)
		check.Equal(t, r.status(0).Failures, 0)
	})
}

func TestWaitFollowsATargetThatIsReplacedOrRemoved(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].SetHook(hang)
		r.shards[1].SetHook(hang)
		r.append(1, 0, 1)
		waits := [2]chan error{make(chan error), make(chan error)}
		for i, done := range waits {
			go func() { done <- r.wait(time.Hour, fmt.Sprint("kv-", i)) }()
		}
		synctest.Wait()
		r.shards[0].SetHook(nil)
		r.shards[0].remote = nil
		r.setTargets(r.targets()[:1])
		check.OK(t, <-waits[0])
		check.Equal(t, errors.Is(<-waits[1], player.ErrNoTarget), true)
		check.Equal(t, len(r.log.Holds()), 2)
	})
}

func TestHoldThatIsLetGoStaysGone(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].hold = false
		r.setTargets(r.targets())
		r.append(1, 0, 1)
		time.Sleep(2 * time.Minute)
		check.Equal(t, r.log.Holds(), map[string]uint64{"kv-1": 1})
	})
}

func TestInterruptedTargetIsSentNothingAndKeepsTheHoldItIsGiven(t *testing.T) {
	play(t, func(r *rig) {
		r.append(3, 0, 1)
		r.checkDelivered()
		check.OK(t, r.player.Interrupt(r.t.Context(), "kv-0", func(player.Target) error {
			held := r.log.Holds()["kv-0"]
			r.append(3, 0, 1)
			time.Sleep(time.Minute)
			check.Equal(t, r.shards[0].State().Position.Index(), 3)
			check.Equal(t, r.log.Holds(), map[string]uint64{"kv-0": held, "kv-1": 6})
			return nil
		}))
		r.checkDelivered()
	})
}

func TestIdleTargetLagsOnlyByWhatItLacks(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].SetHook(slow(3 * time.Second))
		r.append(50, 1)
		synctest.Wait()
		check.Equal(t, r.status(0).Index, 50)
		r.append(1, 0)
		r.append(5, 1)
		synctest.Wait()
		check.Equal(t, r.status(0).Index, 50)
		time.Sleep(4 * time.Second)
		check.Equal(t, r.status(0).Index, 56)
	})
}

func TestRecoveryKeepsToItsBandwidthAndIsNotTakenForAHang(t *testing.T) {
	play(t, func(r *rig) {
		r.stopPlayer()
		value := strings.Repeat("x", 3<<20)
		for range 4 {
			entry := check.Must(span.NewTransaction(span.Put("t", nil, []byte(value)).InPartition(r.number % 2)))
			r.want[r.number%2] = append(r.want[r.number%2], value)
			r.number++
			check.OK(t, r.log.Sync(check.Must(r.stream.Append(rpc.Batch{First: r.number, Transactions: []rpc.Transaction{{Transaction: entry}}}))))
		}
		r.player, r.stopPlayer = r.startPlayer(func(p *player.Player) { p.LimitRecovery(64 << 10) })
		began := time.Now()
		r.checkDelivered()
		check.Equal(t, time.Since(began).Round(10*time.Second), 190*time.Second) // 12 MiB, less the burst
		check.Equal(t, r.status(0).Failures+r.status(1).Failures, 0)
	})
}

func TestEachChangeOfStateIsOneLogLine(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].SetHook(func(context.Context, span.Span, func() error) error { return fmt.Errorf("broken at %v", time.Now()) })
		r.append(3, 0, 1)
		time.Sleep(2 * time.Minute)
		r.shards[0].SetHook(slow(2 * time.Second))
		r.checkDelivered()
		time.Sleep(time.Minute)
		r.shards[0].paused = true
		r.setTargets(r.targets())
		time.Sleep(2 * time.Minute)
		check.Equal(t, r.logged.of("kv-0"), []string{"live", "suspended", "recovering", "live", "paused"})
		check.Equal(t, r.logged.of("kv-1"), []string{"live"})
		check.Equal(t, r.status(0).Failures, 1)
		check.Error(t, r.status(0).LastErr, "broken at")
	})
}

// lines are what the player has logged.
type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *lines) of(name string) (states []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, match := range regexp.MustCompile(`msg="target (.*)" target=`+name).FindAllStringSubmatch(l.text.String(), -1) {
		states = append(states, match[1])
	}
	return states
}
