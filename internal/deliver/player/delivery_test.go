package player_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

func smallQueues(r *rig) {
	r.queue = targetqueue.Options{Live: 600, ReadAhead: 300, Window: 600, Message: 400}
}

func TestDeliveryAddsNoWait(t *testing.T) {
	play(t, func(r *rig) {
		r.append(3, 0, 1, 0)
		synctest.Wait() // the clock stands still
		check.Equal(r.t, r.shards[0].State().Values, []string{"1", "3", "4", "6", "7", "9"})
		check.Equal(r.t, r.shards[1].State().Values, []string{"2", "5", "8"})
	})
}

func TestWhatArrivesDuringACommitSharesTheNext(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].SetHook(slow(time.Second))
		for range 50 {
			r.append(1, 0)
			synctest.Wait()
		}
		r.checkDelivered()
		check.Equal(r.t, r.shards[0].Commits(), 2)
	})
}

func TestCommitWhoseReplyIsLostIsAppliedOnce(t *testing.T) {
	for name, lose := range map[string]func(context.Context, *shardRig) error{
		"error":      func(context.Context, *shardRig) error { return errors.New("timeout") },
		"connection": func(_ context.Context, s *shardRig) error { s.cut(); return nil },
		"silence":    func(ctx context.Context, _ *shardRig) error { <-ctx.Done(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(r *rig) {
				var commits atomic.Int64
				r.shards[0].SetHook(func(ctx context.Context, s span.Span, call func() error) error {
					if err := call(); err != nil || !isApply(s) || commits.Add(1)%2 == 0 {
						return err
					}
					return lose(ctx, r.shards[0])
				})
				for range 6 {
					r.append(2, 0, 1)
					r.checkDelivered()
				}
			})
		})
	}
}

func TestEntriesThatArriveAsRecoveryEnds(t *testing.T) {
	play(t, func(r *rig) {
		// Each commit takes a tick, so over the rounds an append falls on every step of the handover.
		r.shards[0].SetHook(slow(time.Millisecond))
		for round := range 30 {
			r.shards[0].stop()
			r.append(round, 0, 1)
			r.startShard(r.shards[0])
			for range 40 {
				r.append(1, 0, 1)
				time.Sleep(500 * time.Microsecond)
			}
			r.checkDelivered()
		}
	}, smallQueues)
}

func TestOneBadTargetDelaysNoOther(t *testing.T) {
	for name, spoil := range map[string]func(*shardRig){
		"stopped":   func(s *shardRig) { s.stop() },
		"hung":      func(s *shardRig) { s.SetHook(hang) },
		"slow":      func(s *shardRig) { s.SetHook(slow(time.Second)) },
		"half open": func(s *shardRig) { s.silent.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(r *rig) {
				bad := r.shards[0]
				spoil(bad)
				for range 300 {
					r.append(1, 0, 1)
					synctest.Wait()
					check.Equal(r.t, len(r.shards[1].State().Values), len(r.want[1]))
					time.Sleep(50 * time.Millisecond)
				}
				bad.stop()
				bad.SetHook(nil)
				bad.silent.Store(false)
				r.startShard(bad)
				r.checkDelivered()
			}, smallQueues)
		})
	}
}

func TestIdleTargetShowsNoLagAndMovesOnceAMinute(t *testing.T) {
	play(t, func(r *rig) {
		for range 50 {
			r.append(1, 1)
			time.Sleep(time.Second)
		}
		check.Equal(r.t, r.status(0).Index, 50)
		check.Equal(r.t, r.shards[0].Commits(), 0)
		time.Sleep(10 * time.Minute)
		check.Equal(r.t, r.shards[0].State().Position.Index(), 50)
		check.Equal(r.t, r.shards[0].Commits(), 1)
	})
}

func TestTargetRestoredFromABackupCatchesUpByItself(t *testing.T) {
	for name, traffic := range map[string]int{"quiet": 0, "busy": 3} {
		t.Run(name, func(t *testing.T) {
			play(t, func(r *rig) {
				r.append(5, 0, 1)
				r.checkDelivered()
				backup := r.shards[0].State()
				r.append(5, 0, 1)
				r.checkDelivered()
				r.shards[0].Restore(backup) // behind a connection that stays up
				r.append(traffic, 0, 1)
				check.Eventually(r.t, 5*time.Second, "the missing range", func() bool { return slices.Equal(r.shards[0].State().Values, r.want[0]) })
			})
		})
	}
}

func TestRejectedEntryHaltsThatTargetAlone(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].stop()
		r.append(20, 0, 1)
		r.shards[0].SetHook(func(_ context.Context, s span.Span, call func() error) error {
			if slices.Contains(spantest.Values(s), "25") {
				return shard.Reject(errors.New("25 is bad"))
			}
			return call()
		})
		r.startShard(r.shards[0])
		r.until(time.Second, player.Halted, player.Live)
		check.Equal(r.t, r.shards[0].State().Values, r.want[0][:12])
		check.Equal(r.t, r.status(0).Index, 12)
		check.Error(r.t, r.wait(time.Second), "target kv-0 halted", "rejected entry 13: 25 is bad", "logplayer target skip kv-0 13")
		check.OK(r.t, r.player.Wait(r.t.Context(), 12, nil))

		for range 100 { // it stays halted through its retries
			r.append(1, 0, 1)
			time.Sleep(100 * time.Millisecond)
			check.Equal(r.t, r.status(0).State, player.Halted)
		}
		check.OK(r.t, r.wait(time.Second, "kv-1"))
		r.shards[0].SetHook(nil)
		r.until(3*time.Second, player.Live, player.Live)
		r.checkDelivered()
	})
}

func TestTwoPlayersFeedOneTargetAndEitherMayGo(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].SetHook(slow(3 * time.Millisecond))
		twin, _ := r.startPlayer()
		for i := range 200 {
			r.append(1, 0, 1)
			if i == 150 {
				r.stopPlayer()
				r.player = twin
			}
			time.Sleep(time.Millisecond)
		}
		r.checkDelivered()
	}, smallQueues)
}

func TestWaitNamesAnUnknownTarget(t *testing.T) {
	play(t, func(r *rig) { check.Error(r.t, r.wait(time.Second, "kv-9"), `no target named "kv-9"`) })
}

func TestWaitDoesNotTrustATargetThatIsAway(t *testing.T) {
	play(t, func(r *rig) {
		r.append(3, 0, 1)
		r.checkDelivered()
		r.shards[0].stop()
		r.shards[0].Restore(memstore.State{})
		r.until(time.Second, player.Suspended, player.Live)
		check.Equal(r.t, r.wait(time.Minute), context.DeadlineExceeded)
	})
}
