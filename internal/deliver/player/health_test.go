package player_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func TestSilentTargetIsSuspendedWithinTenSeconds(t *testing.T) {
	for name, spoil := range map[string]func(*shardRig){
		"half open":            func(s *shardRig) { s.silent.Store(true) },
		"hung behind a socket": func(s *shardRig) { s.SetHook(hang) },
	} {
		for traffic := range 2 {
			t.Run(name, func(t *testing.T) {
				play(t, func(r *rig) {
					r.append(1, 0)
					r.checkDelivered()
					spoil(r.shards[0])
					r.append(traffic, 0)
					r.until(10*time.Second, player.Suspended, player.Live)
					check.Error(r.t, r.status(0).Err, "no answer in 5s")
					r.shards[0].silent.Store(false)
					r.shards[0].SetHook(nil)
					r.checkDelivered()
				})
			})
		}
	}
}

func TestHalfOpenLogSuspendsAllTargetsWithinTenSeconds(t *testing.T) {
	play(t, func(r *rig) {
		r.logLink.silent.Store(true)
		r.append(3, 0, 1)
		r.until(10*time.Second, player.Suspended, player.Suspended)
		check.Error(r.t, r.status(0).Err, "cannot read the log")
		r.logLink.silent.Store(false)
		r.checkDelivered()
	})
}

func TestSlowCommitIsNoFailure(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].SetHook(slow(20 * time.Second))
		for range 100 {
			r.append(1, 0)
			time.Sleep(time.Second)
		}
		r.checkDelivered()
		check.Equal(r.t, r.shards[0].dials.Load(), 1)
	})
}

func TestVerySlowCommitGetsThroughInTheEnd(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].SetHook(slow(100 * time.Second))
		r.append(1, 0)
		r.until(35*time.Second, player.Suspended, player.Live)
		check.Error(r.t, r.status(0).Err, "no answer to a delivery in 30s")
		r.checkDelivered()
	})
}

func TestStoreThatFailsEveryCommitStaysSuspendedAndIsNotFlooded(t *testing.T) {
	play(t, func(r *rig) {
		r.shards[0].SetHook(func(_ context.Context, s span.Span, call func() error) error {
			if isApply(s) {
				return errors.New("disk full \xff")
			}
			return call()
		})
		r.append(1, 0)
		for range 1000 {
			time.Sleep(10 * time.Millisecond)
			check.Error(r.t, r.status(0).Err, "disk full")
		}
		if dials := r.shards[0].dials.Load(); dials > 110 {
			r.t.Fatalf("%d connections in 10 s", dials)
		}
	})
}

func TestTargetResumesQuicklyAfterAShortOutageAndSoonAfterALongOne(t *testing.T) {
	play(t, func(r *rig) {
		for outage, limit := range map[time.Duration]time.Duration{29 * time.Second: 250 * time.Millisecond, time.Hour: 5 * time.Second} {
			r.shards[0].stop()
			time.Sleep(outage)
			check.Equal(r.t, r.status(0).State, player.Suspended)
			r.startShard(r.shards[0])
			r.until(limit, player.Live, player.Live)
		}
	})
}
