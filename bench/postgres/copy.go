package postgres

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// filled is the table orders with so many rows.
func filled(ctx context.Context, rows int) schema {
	b := inserts("", rows, rows)
	b.isMadeByFollowers = true
	b.fill = func(d *database) error {
		if err := b.write(ctx, d); err != nil {
			return err
		}
		return d.exec(ctx, "VACUUM ANALYZE orders")
	}
	return b.schema
}

// firstCopy times each system from its start until its target has the table with its primary key.
func (r *run) firstCopy(ctx context.Context) error {
	systems := []system{logPlayer, binary, dumped}
	series := r.series("first copy", rowsPerSecond, systems)
	for round := range r.Rounds {
		err := r.withServers(ctx, filled(ctx, r.Copied), systems, func(g *rig) error {
			return g.takeTurns(ctx, round, func(f *follower) error {
				u, err := g.during(f, func() error { return f.copy(ctx) })
				series[f.system].Add(u, float64(r.Copied)/u.Seconds)
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	own := series[logPlayer]
	r.ratio("First copy / the binary subscription", own.Median, series[binary].Median, report.AtLeast(1), report.AtLeast(2))
	r.ratio("First copy / pg_dump | psql", own.Median, series[dumped].Median, report.AtLeast(0.8), report.AtLeast(1.2))
	r.judgePeak("Daemon's peak in a copy", own)
	for _, sys := range systems {
		r.splitCPU(r.Copied, series[sys])
	}
	return nil
}

func (r *run) judgePeak(name string, s *report.Series) {
	r.Judge(report.Row{Name: name, Figure: s.Usage.ServerMiB, Unit: "MiB", Must: report.Under(512), Aim: report.Under(256)})
}

// repair has a table copied again while marks go on, and then once more with a kill halfway.
func (r *run) repair(ctx context.Context) error {
	waits := r.New("another table during a copy", logPlayer.name, report.Milliseconds)
	return r.withRig(ctx, filled(ctx, r.Copied), []system{logPlayer}, func(g *rig) error {
		return g.takeTurns(ctx, 0, func(f *follower) error {
			before, err := g.rowsRead(ctx, f)
			if err != nil {
				return err
			}
			if err := g.markDuringCopy(ctx, f, waits); err != nil {
				return err
			}
			between, err := g.rowsRead(ctx, f)
			if err != nil {
				return err
			}
			if err := g.killDuringCopy(ctx, f); err != nil {
				return err
			}
			after, err := g.rowsRead(ctx, f)
			r.Judge(report.Row{
				Name: "Another table's longest wait during a copy", Figure: slices.Max(waits.Samples), Unit: report.Milliseconds,
				Must: report.AtMost(500), Aim: report.AtMost(50),
			})
			r.ratio("Rows read for a copy with a kill / without", float64(after-between), float64(between-before), report.AtMost(1.05), none)
			return err
		})
	})
}

// rowsRead returns how many entries of orders' index the source has read. It restarts the daemon, since a session
// reports them when it ends.
func (g *rig) rowsRead(ctx context.Context, f *follower) (rows int64, err error) {
	if f.daemon.Running() {
		err = g.halt(ctx, f)
	}
	if err == nil {
		err = g.source.until(ctx, "SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'client backend'")
	}
	if err == nil {
		err = g.source.conn.QueryRow(ctx, "SELECT idx_tup_read FROM pg_stat_user_indexes WHERE relname = 'orders'").Scan(&rows)
	}
	return rows, cmp.Or(err, g.warm(ctx, f, warmMarks))
}

func (d *daemon) recopy(ctx context.Context) error {
	return d.command(ctx, "source", "recopy", "bench", "orders", "--yes")
}

// markDuringCopy commits each mark once the last is visible, so that a pause of any length meets one.
func (g *rig) markDuringCopy(ctx context.Context, f *follower, waits *report.Series) error {
	var times []time.Duration
	u, err := g.during(f, func() error {
		var done atomic.Bool
		group, ctx := errgroup.WithContext(ctx)
		if err := f.daemon.recopy(ctx); err != nil {
			return err
		}
		group.Go(func() error {
			defer done.Store(true)
			return f.daemon.wait(ctx)
		})
		group.Go(func() error {
			for len(times) == 0 || !done.Load() {
				took, err := g.timeMark(ctx, f)
				if err := cmp.Or(err, retry.Sleep(ctx, 10*time.Millisecond, nil)); err != nil {
					return err
				}
				times = append(times, took)
			}
			return nil
		})
		return group.Wait()
	})
	if err == nil {
		waits.AddTimes(u, times...)
	}
	return err
}

// timeMark commits a mark, and returns how long it takes from then until the target has it.
func (g *rig) timeMark(ctx context.Context, f *follower) (time.Duration, error) {
	if err := g.mark(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	err := f.awaitMark(ctx, g.marks)
	return time.Since(began), err
}

func (g *rig) killDuringCopy(ctx context.Context, f *follower) error {
	const halfway = `SELECT coalesce(sum(pg_relation_size(oid)), 0) > pg_relation_size('orders') / 2 FROM pg_class WHERE relname ^@ $1 AND relkind = 'r'`
	if err := f.daemon.recopy(ctx); err != nil {
		return err
	}
	if g.Judged { // a short copy may be over by the first look
		if err := f.target.until(ctx, halfway, pg.CopyPrefix); err != nil {
			return err
		}
	}
	f.daemon.Kill()
	return f.daemon.copy(ctx)
}
