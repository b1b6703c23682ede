package postgres

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/report"
)

// warmMarks go through a system one at a time before a turn.
const warmMarks = 50

// A trip is one mark's times.
type trip struct{ due, committed, visible time.Duration }

// visible times transactions of one row, from the source's answer to their commit until the target
// announces them.
func (r *run) visible(ctx context.Context) error {
	systems := []system{logPlayer, durable, binary}
	fromCommit := r.series("commit to visible", report.Milliseconds, systems)
	fromDue := r.series("intended send to visible", report.Milliseconds, systems)
	onlyMarks := schema{create: func(context.Context, *database) error { return nil }}
	if err := r.withRig(ctx, onlyMarks, systems, func(g *rig) error { return g.timeMarks(ctx, warmMarks, fromCommit, fromDue) }); err != nil {
		return err
	}
	own := fromCommit[logPlayer]
	r.ratio("Commit to visible, median / the durable subscription", own.Median, fromCommit[durable].Median, report.AtMost(1.6), report.AtMost(1.2))
	r.ratio("Commit to visible, p99 / the durable subscription", own.P99, fromCommit[durable].P99, none, none)
	r.ratio("Commit to visible, median / the subscription that does not sync", own.Median, fromCommit[binary].Median, none, none)
	return nil
}

// timeMarks gives each follower a paced turn in each round. The series from the intended send may be nil.
func (g *rig) timeMarks(ctx context.Context, untimed int, fromCommit, fromDue map[system]*report.Series) error {
	for round := range g.Rounds {
		err := g.takeTurns(ctx, round, func(f *follower) error {
			if err := g.warm(ctx, f, untimed); err != nil {
				return err
			}
			trips := make([]trip, max(int(g.Paced.Seconds()*float64(g.Rate)), 2))
			u, err := g.during(f, func() error { return g.pace(ctx, f.awaitMark, trips) })
			var afterCommit, afterDue []time.Duration
			for _, t := range trips {
				// A target that does not sync can announce a row before the source's answer is read.
				afterCommit, afterDue = append(afterCommit, max(t.visible-t.committed, 10*time.Microsecond)), append(afterDue, t.visible-t.due)
			}
			fromCommit[f.system].AddTimes(u, afterCommit...)
			if fromDue != nil {
				fromDue[f.system].AddTimes(u, afterDue...)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// warm has a follower catch up with the others' turns, and then take marks one at a time.
func (g *rig) warm(ctx context.Context, f *follower, marks int) error {
	if _, err := g.resume(ctx, f); err != nil {
		return err
	}
	for range marks {
		if err := g.mark(ctx); err != nil {
			return err
		}
		if err := f.awaitMark(ctx, g.marks); err != nil {
			return err
		}
	}
	return nil
}

// pace commits a mark for each trip, on time however the follower keeps up.
func (g *rig) pace(ctx context.Context, awaitMark func(context.Context, int) error, trips []trip) error {
	pacer, err := clock.NewPacer(g.Rate)
	if err != nil {
		return err
	}
	defer pacer.Close()
	first := g.marks + 1
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		for i := range trips {
			trips[i].due, err = pacer.Wait()
			if err != nil {
				return err
			}
			if err := g.mark(ctx); err != nil {
				return err
			}
			trips[i].committed = clock.Now()
		}
		return nil
	})
	group.Go(func() error {
		for i := range trips {
			if err := awaitMark(ctx, first+i); err != nil {
				return err
			}
			trips[i].visible = clock.Now()
		}
		return nil
	})
	return group.Wait()
}
