package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// windows are in MiB. The first adapts.
var windows = []int{0, 1, 4, 16, 64}

// perMiB makes the store slower than the log, so that the size of its commits is what counts.
const perMiB = 8 * time.Millisecond

var oneShard = system.Shape{Shards: 1, Size: kilobyte}

// groups compares the adaptive window with fixed ones, for stores with cheap and costly commits.
func (r *run) groups(ctx context.Context) error {
	for _, commit := range []time.Duration{100 * time.Microsecond, 50 * time.Millisecond} {
		if err := r.groupsOf(ctx, commit); err != nil {
			return err
		}
	}
	return nil
}

// A groupsTrial is one window's figures. Only the adaptive one has after.
type groupsTrial struct{ low, rising, high, after *report.Series }

func (r *run) groupsOf(ctx context.Context, commit time.Duration) error {
	label := fmt.Sprintf("%g ms commits", commit.Seconds()*1000)
	low := r.contest("groups "+label+", low load", report.Milliseconds)
	var trials []groupsTrial
	for _, window := range windows {
		name := fmt.Sprint(window, " MiB")
		if window == 0 {
			name = "adaptive"
		}
		sys := logplayer.Timed(logplayer.Shards{Commit: commit, PerMiB: perMiB}, window<<20)
		t := groupsTrial{
			low: low.enter(name, func(series *report.Series) error {
				return sys.Run(ctx, r.Dir, oneShard, func(s *system.Session) error { return r.trickle(ctx, s, s.Load(), series) })
			}),
			rising: r.New("groups "+label+", high load", name+", from idle", "MB/s"),
			high:   r.New("groups "+label+", high load", name, "MB/s"),
		}
		if window == 0 {
			t.after = r.New(low.measure, "adaptive, after the high load", low.unit)
		}
		if err := sys.Run(ctx, r.Dir, oneShard, func(s *system.Session) error { return r.surge(ctx, s, t) }); err != nil {
			return err
		}
		trials = append(trials, t)
	}
	if err := low.play(); err != nil {
		return err
	}

	own := trials[0]
	latency, rising, high := trials[1].low.Median, 0.0, 0.0
	for _, t := range trials[1:] {
		latency, rising, high = min(latency, t.low.Median), max(rising, t.rising.Median), max(high, t.high.Median)
	}
	name := "Adaptive / best fixed window, " + label
	r.ratio(name+": latency at low load", own.low.Median, latency, report.AtMost(1.1), none)
	r.ratio(name+": throughput at high load", own.high.Median, high, report.AtLeast(0.9), none)
	r.ratio(name+": throughput from idle", own.rising.Median, rising, none, report.AtLeast(0.9))
	r.ratio(name+": latency after high load", own.after.Median, latency, none, report.AtMost(1.1))
	return nil
}

func (r *run) trickle(ctx context.Context, s *system.Session, l *load.Load, series *report.Series) error {
	rate := backlogRateFactor * r.Rate
	trips, u, err := r.pace(ctx, s, l, rate, r.count(rate)/5+1)
	if err == nil {
		series.AddTimes(u, load.Latencies(trips)...)
	}
	return err
}

// surge floods an idle store for twice a flood's time, and rates the whole and the second half.
func (r *run) surge(ctx context.Context, s *system.Session, t groupsTrial) error {
	l := s.Load()
	if err := errors.Join(l.Fill(ctx, 1), l.Await(ctx, 1)); err != nil {
		return err
	}
	flooding, stop := context.WithCancel(ctx)
	defer stop()
	var flood errgroup.Group
	counts, times := []uint64{1}, []time.Duration{clock.Now()}
	flood.Go(func() error { _, err := l.Flood(flooding, 2*r.Flood); return err })
	u, err := s.Processes.During(func() error {
		for range 2 {
			if err := errors.Join(retry.Sleep(ctx, r.Flood, nil), l.Await(ctx, 2)); err != nil {
				return err
			}
			count := l.Delivered() // the last receipt ends a commit, so no part of one is counted
			counts, times = append(counts, count), append(times, l.Received(count-1))
		}
		return nil
	})
	if err != nil {
		stop()
		return errors.Join(err, flood.Wait())
	}
	for from, series := range []*report.Series{t.rising, t.high} {
		series.Add(u, float64(counts[2]-counts[from])*kilobyte/megabyte/max(times[2]-times[from], 1).Seconds())
	}
	if t.after == nil {
		stop() // a small window would take minutes over its backlog
		_ = flood.Wait()
		return nil
	}
	if err := flood.Wait(); err != nil {
		return err
	}
	return r.trickle(ctx, s, l, t.after)
}
