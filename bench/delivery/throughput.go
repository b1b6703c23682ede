package delivery

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/bench/internal/floor"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

const megabyte = 1e6

// throughput floods 10 shards, and counts the bytes of the values delivered.
func (r *run) throughput(ctx context.Context) error {
	if err := r.throughputOf(ctx, "100 B", 100); err != nil {
		return err
	}
	return r.throughputOf(ctx, "1 KB", kilobyte)
}

func (r *run) throughputOf(ctx context.Context, label string, size int) error {
	c := r.contest("throughput "+label, "MB/s")
	shape := system.Shape{Shards: shards, Size: size, Bulk: true}
	enter := func(sys system.System) *report.Series {
		return c.enter(sys.Name, func(series *report.Series) error { return r.flood(ctx, sys, shape, series) })
	}
	own := enter(r.LogPlayer.Discarding())
	enter(r.LogPlayer.Bolt())
	peers, err := r.enterPeers(ctx, shape, enter)
	if err != nil {
		return err
	}
	var disk *report.Series
	if size == kilobyte {
		disk = c.enter("floor: sequential synced writes", func(series *report.Series) error {
			speed, err := floor.Sequential(ctx, r.Dir, r.Flood)
			if err != nil {
				return err
			}
			series.Add(usage.Usage{}, speed/megabyte)
			return system.Quiet(r.Dir)
		})
	}
	if err := c.play(); err != nil {
		return err
	}

	name := fmt.Sprint("Throughput at ", label)
	r.Judge(report.Row{Name: name, Figure: own.Median * megabyte / float64(size), Unit: "mutations/s"})
	against := func(peer *report.Series, must, aim report.Bound) {
		if peer != nil {
			r.ratio(name+" / "+peer.Name, own.Median, peer.Median, must, aim)
		}
	}
	against(peers.kafkaSyncing, report.Over(1), none)
	against(peers.natsSyncing, report.Over(1), none)
	against(peers.kafkaDefault, none, report.AtLeast(2))
	against(peers.natsDefault, none, none)
	if disk != nil {
		r.ratio(name+" / sequential synced writes", own.Median, disk.Median, report.AtLeast(0.5), report.AtLeast(0.8))
	}
	return nil
}

func (r *run) flood(ctx context.Context, sys system.System, shape system.Shape, series *report.Series) error {
	return sys.Run(ctx, r.Dir, shape, func(s *system.Session) error {
		l := s.Load()
		if _, err := l.Flood(ctx, r.warm(s)); err != nil {
			return err
		}
		if err := system.Quiet(r.Dir); err != nil {
			return err
		}
		var values float64
		u, err := s.Processes.During(func() (err error) {
			values, err = l.Flood(ctx, r.Flood)
			return err
		})
		series.Add(u, values*float64(shape.Size)/megabyte)
		return err
	})
}
