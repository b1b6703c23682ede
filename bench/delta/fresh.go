package delta

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

// fresh times transactions of one record, from their intended send until the table shows them.
func (r *run) fresh(ctx context.Context) error {
	records, _, err := nested.records(max(int(r.Paced.Seconds()*float64(r.Rate)), 2))
	if err != nil {
		return err
	}
	own := r.New("fresh", "LogPlayer, append to visible", report.Milliseconds)
	baseline := r.New("fresh", "deltalake, a commit of one row", report.Milliseconds)
	for range r.Rounds {
		err := r.withRig(ctx, nested, 1, func(g *rig) error {
			var waits []time.Duration
			u, err := usage.Processes{Server: g.daemon.Pid()}.During(func() (err error) {
				waits, err = g.pace(ctx, records, r.Rate)
				return err
			})
			if err != nil {
				return err
			}
			own.AddTimes(u, waits...)
			commits, err := r.deltalake(ctx, g, len(records), rowByRow)
			if err == nil {
				baseline.AddTimes(usage.Usage{}, commits...)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	r.Judge(report.Row{Name: "Append to visible, p99", Figure: own.P99, Unit: report.Milliseconds, Must: report.Under(2000), Aim: report.Under(500)})
	r.Judge(report.Row{Name: "Append to visible, median", Figure: own.Median, Unit: report.Milliseconds})
	return nil
}

// pace appends each record on time, however the table keeps up.
func (g *rig) pace(ctx context.Context, records [][]byte, rate int) (waits []time.Duration, err error) {
	pacer, err := clock.NewPacer(rate)
	if err != nil {
		return nil, err
	}
	defer pacer.Close()
	sent := make(chan time.Duration, len(records))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(sent)
		for _, wire := range records {
			due, err := pacer.Wait()
			if err != nil {
				return err
			}
			if _, err := g.streams[0].Append(ctx, g.put(wire)); err != nil {
				return err
			}
			sent <- due
		}
		return nil
	})
	group.Go(func() error {
		table := poller{table: g.table}
		for due := range sent {
			if err := table.await(ctx, len(waits)+1); err != nil {
				return err
			}
			waits = append(waits, clock.Now()-due)
		}
		return nil
	})
	err = group.Wait()
	return waits, err
}
