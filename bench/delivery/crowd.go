package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/span"
)

// crowd floods a daemon with far more than it can write, and watches its memory.
func (r *run) crowd(ctx context.Context) error {
	for _, c := range []struct{ producers, size int }{{r.Crowd, 10 * kilobyte}, {r.Crowd / 10, 15 << 20}} {
		name := fmt.Sprintf("%s producers of %s entries", humanize.Comma(int64(c.producers)), humanize.IBytes(uint64(c.size)))
		series := r.New("crowd", name, "MB/s")
		sys := system.System{Start: func(context.Context, *system.Session) error { return nil }}
		var peak float64
		err := sys.Run(ctx, r.Dir, oneShard, func(s *system.Session) error {
			daemon, err := r.LogPlayer.Daemon(s.Dir, nil)
			if err == nil {
				err = daemon.Start(ctx)
			}
			if err != nil {
				return err
			}
			defer daemon.Kill()
			began := time.Now()
			entries, err := r.swarm(ctx, daemon.Addr, c.producers, span.Put("bench", nil, make([]byte, c.size)))
			if err != nil {
				return err
			}
			series.Add(usage.Usage{}, float64(entries)*float64(c.size)/megabyte/time.Since(began).Seconds())
			peak, err = usage.PeakMiB(daemon.Pid())
			return err
		})
		if err != nil {
			return err
		}
		r.Judge(report.Row{Name: "Peak memory in a flood from " + name, Figure: peak, Unit: "MiB", Must: report.Under(320)})
	}
	return nil
}

// swarm has each producer append on a connection of its own, and checks that the log has it all.
func (r *run) swarm(ctx context.Context, addr string, producers int, m span.Mutation) (entries uint64, err error) {
	var sent, last atomic.Uint64
	group, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(r.Flood)
	for range producers {
		group.Go(func() error {
			c, err := client.New(addr, client.Options{})
			if err != nil {
				return err
			}
			defer c.Close()
			p, err := c.Producer(ctx, client.ProducerOptions{MaxBuffered: 1 << 20})
			if err != nil {
				return err
			}
			for more := true; more; more = err == nil && time.Now().Before(end) {
				_, err = p.Append(ctx, m)
			}
			err = errors.Join(err, p.Close(ctx))
			sent.Add(p.Progress().Number)
			for seen := last.Load(); seen < p.Progress().Index && !last.CompareAndSwap(seen, p.Progress().Index); {
				seen = last.Load()
			}
			return err
		})
	}
	if err := group.Wait(); err != nil || sent.Load() == last.Load() {
		return sent.Load(), err
	}
	return 0, fmt.Errorf("%d entries were acknowledged, and the log ends at %d", sent.Load(), last.Load())
}
