package delivery

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/client"
)

const manyTargets = 1000

// targets compares the latency to 10 shards with and without 990 more, connected and idle.
func (r *run) targets(ctx context.Context) error {
	c := r.contest("targets", report.Milliseconds)
	enter := func(name string, groups ...logplayer.Shards) *report.Series {
		sys := system.System{Start: func(ctx context.Context, s *system.Session) error {
			cluster, err := r.LogPlayer.Start(ctx, s, groups...)
			if err != nil {
				return err
			}
			return awaitTargets(ctx, cluster.Daemon.Addr)
		}}
		return c.enter(name, func(series *report.Series) error {
			return sys.Run(ctx, r.Dir, standard, func(s *system.Session) error {
				trips, u, err := r.pace(ctx, s, s.Load(), r.Rate, r.brief(r.Rate))
				if err == nil {
					series.AddTimes(u, load.Latencies(trips)...)
				}
				return err
			})
		})
	}
	touched := logplayer.Shards{Count: shards}
	few := enter("10 configured", touched)
	many := enter("1,000 configured", touched, logplayer.Shards{Count: manyTargets - shards})
	if err := c.play(); err != nil {
		return err
	}
	r.ratio("Latency median with 1,000 targets / with 10", many.Median, few.Median, report.AtMost(1.2), none)
	r.ratio("Latency mean with 1,000 targets / with 10", many.Mean, few.Mean, none, none)
	return nil
}

// awaitTargets returns once the daemon has reached every target.
func awaitTargets(ctx context.Context, addr string) error {
	c, err := client.New(addr, client.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the daemon did not reach its targets in %v", patience))
	defer cancel()
	return c.Wait(ctx, 0)
}
