package delivery

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

const recovering = 8

// together compares 8 empty shards that share a backlog with one that takes all of it.
func (r *run) together(ctx context.Context) (err error) {
	log, err := r.store(ctx, recovering, func(_ string, l *load.Load) error { return l.Fill(ctx, r.Backlog) })
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.delete()) }()
	c := r.contest("together", "s")
	enter := func(name string, n int) (seconds, passes *report.Series) {
		seconds = c.enter(name, func(series *report.Series) error { return r.replay(ctx, log, n, series, passes) })
		passes = r.New("together", name+": bytes read / backlog", report.Times)
		return seconds, passes
	}
	one, _ := enter("1 shard", 1)
	all, passes := enter(fmt.Sprint(recovering, " shards"), recovering)
	if err := c.play(); err != nil {
		return err
	}
	name := fmt.Sprintf("%d shards recovering %s", recovering, humanize.IBytes(uint64(r.Backlog)))
	r.ratio(name+": time / one shard's", all.Median, one.Median, report.AtMost(1.5), none)
	// One pass reads a little more than the values: their keys and framing, and the last segment at the start.
	r.Judge(report.Row{Name: name + ": passes over the log", Figure: passes.Median, Unit: report.Times, Aim: report.AtMost(1.1)})
	return nil
}

// replay times n new shards from when the daemon listens to their last receipt.
func (r *run) replay(ctx context.Context, log stored, n int, seconds, passes *report.Series) error {
	sys := system.System{Start: func(ctx context.Context, s *system.Session) error {
		_, addrs, err := logplayer.StartShards(ctx, s, logplayer.Shards{Count: n})
		if err != nil {
			return err
		}
		daemon, err := r.LogPlayer.Daemon(log.dir, addrs)
		if err != nil {
			return err
		}
		if err := daemon.Start(ctx); err != nil {
			return err
		}
		s.DeferStop(daemon.Kill)
		s.Processes.Server = daemon.Pid()
		return nil
	}}
	return sys.Run(ctx, r.Dir, system.Shape{Shards: recovering, Size: kilobyte}, func(s *system.Session) error {
		began, l := clock.Now(), s.Load()
		u, err := s.Processes.During(func() error { return l.Await(ctx, log.transactions) })
		if err != nil {
			return err
		}
		seconds.Add(u, (l.Received(log.transactions-1) - began).Seconds())
		read, err := usage.BytesRead(s.Processes.Server)
		passes.Add(usage.Usage{}, read/float64(r.Backlog))
		return err
	})
}
