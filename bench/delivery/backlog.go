package delivery

import (
	"context"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// A recovery lasts only seconds, so its p99 needs more samples a second than the usual rate gives.
const backlogRateFactor = 10

type backlogSeries struct {
	calm, disturbed, recovery, memory *report.Series
	// Each turn's p99. A stall of the disk would decide a pooled one, on either side of the ratio.
	calmP99, disturbedP99 *report.Series
}

// backlog stops an eleventh shard, lets it fall behind and catch up, and watches the daemon's
// memory and the latency of the other ten.
func (r *run) backlog(ctx context.Context) error {
	series := backlogSeries{
		calm:      r.New("backlog", "the others, undisturbed", report.Milliseconds),
		disturbed: r.New("backlog", "the others, during recovery", report.Milliseconds),
		recovery:  r.New("backlog", "catching up", "s"),
		memory:    r.New("backlog", "the daemon's peak memory", "MiB"),

		calmP99:      r.New("backlog", "each turn's p99, undisturbed", report.Milliseconds),
		disturbedP99: r.New("backlog", "each turn's p99, during recovery", report.Milliseconds),
	}
	var cluster *proc.Cluster
	sys := system.System{Start: func(ctx context.Context, s *system.Session) (err error) {
		cluster, err = r.LogPlayer.Start(ctx, s, logplayer.Shards{Count: shards}, logplayer.Shards{Count: 1})
		return err
	}}
	for range r.Rounds {
		err := sys.Run(ctx, r.Dir, standard, func(s *system.Session) error { return r.fallBehind(ctx, s, cluster.Shards[1], series) })
		if err != nil {
			return err
		}
	}
	size := humanize.IBytes(uint64(r.Backlog))
	peak := series.memory.Samples[len(series.memory.Samples)-1]
	r.Judge(report.Row{Name: "Peak memory while a shard falls " + size + " behind and catches up", Figure: peak, Unit: "MiB", Must: report.Under(256)})
	r.ratio("Others' p99 during that recovery / undisturbed, best turn of each",
		series.disturbedP99.Samples[0], series.calmP99.Samples[0], report.AtMost(3), report.AtMost(1.5))
	r.Judge(report.Row{Name: "That recovery, giving way to the others", Figure: series.recovery.Median, Unit: "s"})
	r.ratio("Others' median during that recovery / undisturbed", series.disturbed.Median, series.calm.Median, none, none)
	return nil
}

func (r *run) fallBehind(ctx context.Context, s *system.Session, laggard *proc.Server, series backlogSeries) error {
	rate := backlogRateFactor * r.Rate
	live, behind := s.Load(), load.New(s.Producer, s.Board, shards, 1, kilobyte)
	if err := behind.Warm(ctx, r.Warm); err != nil {
		return err
	}
	trips, calm, err := r.pace(ctx, s, live, rate, r.count(rate))
	if err != nil {
		return err
	}
	series.calm.AddTimes(calm, load.Latencies(trips)...)
	series.calmP99.AddTimes(usage.Usage{}, percentile(trips, 99))

	// A frozen process keeps its socket, so the daemon's queues fill. A dead one would spare them.
	laggard.Signal(syscall.SIGSTOP)
	before := behind.Sent
	filling, err := s.Processes.During(func() error { return behind.Fill(ctx, r.Backlog) })
	if err != nil {
		return err
	}
	// A virtual disk stalls now and then for half a minute after such a burst, recovery or not.
	if err := retry.Sleep(ctx, r.Settle, nil); err != nil {
		return err
	}
	resumed := clock.Now()
	laggard.Signal(syscall.SIGCONT)
	// What was in the socket arrives before any wait to reconnect, which would dilute the p99.
	if err := behind.Await(ctx, before+(behind.Sent-before)/32); err != nil {
		return err
	}
	waking, err := s.Processes.Total()
	if err != nil {
		return err
	}
	recovering, err := s.Processes.During(func() (err error) {
		trips, err = live.Paced(ctx, rate, func(sent int) bool {
			return sent == 0 || behind.Delivered() < behind.Sent && s.Board.Err() == nil
		})
		return err
	})
	if err != nil {
		return err
	}
	series.disturbed.AddTimes(recovering, load.Latencies(trips)...)
	series.disturbedP99.AddTimes(usage.Usage{}, percentile(trips, 99))
	series.recovery.Add(usage.Usage{}, (behind.Received(behind.Sent-1) - resumed).Seconds())
	series.memory.Add(usage.Usage{}, max(calm.ServerMiB, filling.ServerMiB, waking.ServerMiB, recovering.ServerMiB))
	return behind.Await(ctx, behind.Sent)
}
