package delivery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/span"
)

// commitEntries are the sizes of commit at which the store alone is tried. Its best is its speed.
var commitEntries = []uint64{1_000, 4_000, 16_000, 100_000}

// catchUp compares a restarted bbolt shard with its store fed the same entries from memory.
func (r *run) catchUp(ctx context.Context) error {
	restarted := r.New("catchup", "restarted shard", "s")
	var alone []*report.Series
	for _, n := range commitEntries {
		alone = append(alone, r.New("catchup", fmt.Sprintf("floor: store alone, %d entries a commit", n), "s"))
	}
	var cluster *proc.Cluster
	sys := system.System{Start: func(ctx context.Context, s *system.Session) (err error) {
		cluster, err = r.LogPlayer.Start(ctx, s, logplayer.Shards{Count: 1, Bolt: s.Dir})
		return err
	}}
	for range 2*r.Rounds - 1 {
		err := sys.Run(ctx, r.Dir, system.Shape{Shards: 1, Size: kilobyte}, func(s *system.Session) error {
			if err := r.miss(ctx, s, cluster.Shards[0], restarted); err != nil {
				return err
			}
			log, err := readAll(ctx, cluster.Daemon.Addr)
			for i := 0; err == nil && i < len(alone); i++ {
				err = commitAll(ctx, s.Dir, log, commitEntries[i], alone[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	best := alone[0].Median
	for _, s := range alone {
		best = min(best, s.Median)
	}
	name := fmt.Sprintf("Catch-up of %s entries on bbolt", humanize.Comma(int64(r.Missed)))
	r.ratio(name+": speed / the store's own", best, restarted.Median, report.AtLeast(0.8), none)
	r.Judge(report.Row{Name: name, Figure: restarted.Median, Unit: "s", Aim: report.Under(1)})
	return nil
}

// miss times the shard from when it listens again, so the daemon's wait to reconnect counts.
func (r *run) miss(ctx context.Context, s *system.Session, shard *proc.Server, series *report.Series) error {
	l := s.Load()
	if err := errors.Join(l.Fill(ctx, 1), l.Await(ctx, 1)); err != nil {
		return err
	}
	shard.Kill()
	if err := errors.Join(l.Fill(ctx, int64(r.Missed*l.Bytes())), system.Quiet(r.Dir)); err != nil {
		return err
	}
	if err := shard.Start(ctx); err != nil {
		return err
	}
	began := clock.Now()
	s.Processes.Receivers = []int{shard.Pid()}
	u, err := s.Processes.During(func() error { return l.Await(ctx, l.Sent) })
	series.Add(u, (l.Received(l.Sent-1) - began).Seconds())
	return err
}

func readAll(ctx context.Context, addr string) (all span.Span, err error) {
	conn, err := rpc.Dial(addr)
	if err != nil {
		return all, err
	}
	defer conn.Close()
	log := remote.Over(conn)
	d, err := log.Describe(ctx, 0)
	if err != nil {
		return all, err
	}
	var spans []span.Span
	for s, err := range log.Read(ctx, d.Base, d.End.Index(), nil) {
		if err != nil {
			return all, err
		}
		spans = append(spans, s)
	}
	all, _ = span.Join(spans)
	if all.To() != d.End {
		return all, fmt.Errorf("a read of the log ended at %v instead of %v", all.To(), d.End)
	}
	return span.Decode(span.Position{}, all.To(), all.Bytes()) // an empty store takes only a span from nowhere
}

// commitAll times only the store's own calls.
func commitAll(ctx context.Context, dir string, log span.Span, entries uint64, series *report.Series) error {
	path := filepath.Join(dir, "alone")
	store, err := bolt.Open(path)
	if err != nil {
		return err
	}
	var took time.Duration
	for err == nil && len(log.Bytes()) > 0 {
		var commit span.Span
		commit, log = log.Cut(log.From().Index() + entries)
		began := time.Now()
		err = store.Apply(ctx, txlog.DefaultName, commit)
		took += time.Since(began)
	}
	series.Add(usage.Usage{}, took.Seconds())
	return errors.Join(err, store.Close(), os.RemoveAll(path), system.Quiet(dir))
}
