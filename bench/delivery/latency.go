package delivery

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/logplayer/logplayer/bench/internal/floor"
	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

// latency times 10 KB over 10 shards, from the intended send to receipt by the last shard.
func (r *run) latency(ctx context.Context) error {
	const size = shards * kilobyte
	n := r.brief(r.Rate)
	c := r.contest("latency", report.Milliseconds)
	growth := 0.0
	enter := func(sys system.System) *report.Series {
		return c.enter(sys.Name, func(series *report.Series) error {
			return sys.Run(ctx, r.Dir, standard, func(s *system.Session) error {
				trips, u, err := r.pace(ctx, s, s.Load(), r.Rate, r.count(r.Rate))
				if err != nil {
					return err
				}
				series.AddTimes(u, load.Latencies(trips)...)
				growth = max(growth, queueing(trips))
				return checkSynced(sys, s)
			})
		})
	}
	enterFloor := func(name string, measure func() ([]time.Duration, error)) *report.Series {
		return c.enter("floor: "+name, func(series *report.Series) error {
			times, err := measure()
			if err == nil {
				series.AddTimes(usage.Usage{}, times...)
			}
			return err
		})
	}
	own := enter(r.LogPlayer.Discarding())
	enter(r.LogPlayer.Bolt())
	peers, err := r.enterPeers(ctx, standard, enter)
	if err != nil {
		return err
	}
	growing := enterFloor("fdatasync, growing file", func() ([]time.Duration, error) { return floor.Sync(ctx, r.Dir, size, r.Rate, n, false) })
	prepared := enterFloor("fdatasync, prepared file", func() ([]time.Duration, error) { return floor.Sync(ctx, r.Dir, size, r.Rate, n, true) })
	one := enterFloor("round trip, 1 connection", func() ([]time.Duration, error) { return floor.RoundTrip(ctx, 1, size, r.Rate, n) })
	ten := enterFloor("round trip, 10 connections", func() ([]time.Duration, error) { return floor.RoundTrip(ctx, shards, size, r.Rate, n) })
	if err := c.play(); err != nil {
		return err
	}

	sync := min(growing.Median, prepared.Median)
	r.ratio("Latency median / (faster sync + round trip to 1)", own.Median, sync+one.Median, report.AtMost(2), none)
	r.ratio("Latency median / (faster sync + round trip to 10)", own.Median, sync+ten.Median, report.AtMost(1.5), report.AtMost(1.2))
	r.ratio("Latency median / (growing file's sync + round trip to 1)", own.Median, growing.Median+one.Median, none, none)
	r.ratio("Latency median / (growing file's sync + round trip to 10)", own.Median, growing.Median+ten.Median, none, none)
	against := func(peer *report.Series, mean, p99, aim report.Bound) {
		if peer != nil {
			r.ratio("Latency mean: "+peer.Name+" / LogPlayer", peer.Mean, own.Mean, mean, aim)
			r.ratio("Latency p99: "+peer.Name+" / LogPlayer", peer.P99, own.P99, p99, aim)
		}
	}
	against(peers.kafkaSyncing, report.AtLeast(4), report.AtLeast(6), none)
	against(peers.kafkaDefault, none, none, report.AtLeast(10))
	against(peers.natsSyncing, none, none, none)
	against(peers.natsDefault, none, none, none)
	r.Judge(report.Row{Name: "Rate is sustained: a turn's last quarter / its first, at worst", Figure: growth, Unit: report.Times, Must: report.AtMost(2)})
	return nil
}

// queueing returns the median latency of a turn's last quarter over that of its first. Behind a
// growing queue, a latency would measure only the length of the turn.
func queueing(trips []load.Trip) float64 {
	n := len(trips)/4 + 1
	return float64(percentile(trips[len(trips)-n:], 50)) / float64(percentile(trips[:n], 50))
}

func percentile(trips []load.Trip, percent int) time.Duration {
	latencies := load.Latencies(trips)
	slices.Sort(latencies)
	return latencies[len(latencies)*percent/100]
}

// checkSynced makes sure that a system which is said to sync has left nothing in the page cache alone.
func checkSynced(sys system.System, s *system.Session) error {
	if !sys.Syncs {
		return nil
	}
	// A write may be on its way to a sync. Linux itself would leave it for half a minute.
	for deadline := time.Now().Add(200 * time.Millisecond); ; time.Sleep(10 * time.Millisecond) {
		switch path, err := s.Unsynced(); {
		case errors.Is(err, errors.ErrUnsupported):
			log.Printf("cannot check that %s syncs: %v", sys.Name, err)
			return nil
		case err != nil || path == "":
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("it should sync every write, but %s has pages that are not on disk", path)
		}
	}
}
