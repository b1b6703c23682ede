package delivery

import (
	"context"
	"fmt"
	"runtime"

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
	syncing, notSyncing, aim := report.AtLeast(1.2), none, none
	if size == kilobyte {
		syncing, notSyncing, aim = report.AtLeast(1.4), report.AtLeast(0.85), report.AtLeast(1.2)
	}
	against(peers.kafkaSyncing, syncing, report.AtLeast(2))
	against(peers.natsSyncing, report.Over(1), none)
	against(peers.kafkaDefault, notSyncing, aim)
	against(peers.natsDefault, none, none)
	if size != kilobyte {
		return nil
	}
	if peers.kafkaDefault != nil {
		broker := min(serverCost(peers.kafkaSyncing), serverCost(peers.kafkaDefault))
		r.ratio("CPU for a GB at 1 KB: the daemon / the broker at its cheapest", serverCost(own), broker, report.AtMost(1.3), report.AtMost(1))
	}
	must, aim := none, none
	if u := own.Usage; (u.ServerCPU+u.ReceiversCPU+u.ProducerCPU)/u.Seconds < busyShare*float64(runtime.NumCPU()) {
		must, aim = report.AtLeast(0.5), report.AtLeast(0.8)
	}
	r.ratio(name+" / sequential synced writes", own.Median, disk.Median, must, aim)
	return nil
}

// With less than busyShare of the cores in use, it is the disk that limits a flood.
const busyShare = 0.75

// serverCost returns the server's CPU seconds for a megabyte.
func serverCost(s *report.Series) float64 { return s.Usage.ServerCPU / s.Usage.Seconds / s.Mean }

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
