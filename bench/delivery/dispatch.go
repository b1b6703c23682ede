package delivery

import (
	"context"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/bench/internal/board"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
)

// dispatch times a durable entry from the fetcher to the last shard, with a kilobyte for each shard.
func (r *run) dispatch(ctx context.Context) error {
	c := r.contest("dispatch", report.Milliseconds)
	for _, n := range []int{1, 5, 10, 20} {
		c.enter(fmt.Sprintf("to %d of %[1]d shards", n), func(series *report.Series) error {
			return logplayer.Timed(logplayer.Shards{}, 0).Run(ctx, r.Dir, system.Shape{Shards: n, Size: kilobyte}, func(s *system.Session) error {
				trips, u, err := r.pace(ctx, s, s.Load(), r.Rate, r.brief(r.Rate))
				if err != nil {
					return err
				}
				var times []time.Duration
				for _, t := range trips {
					dispatched := s.Board.Time(board.Dispatched, t.Number)
					if dispatched <= t.Sent || dispatched >= t.Received {
						return fmt.Errorf("transaction %d was not dispatched between its send and its receipt", t.Number)
					}
					times = append(times, t.Received-dispatched)
				}
				series.AddTimes(u, times...)
				return nil
			})
		})
	}
	if err := c.play(); err != nil {
		return err
	}
	for _, s := range c.series {
		r.Judge(report.Row{Name: "Dispatch " + s.Name + ", median", Figure: s.Median, Unit: s.Unit, Must: report.Under(1)})
		r.Judge(report.Row{Name: "Dispatch " + s.Name + ", mean", Figure: s.Mean, Unit: s.Unit, Must: report.Under(1), Aim: report.AtMost(0.31)})
	}
	return nil
}
