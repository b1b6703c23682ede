package scale

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

const (
	megabyte = 1e6
	gigabyte = 1e9
	perGB    = "CPU s/GB"
)

// A side is one kind of log, and its figures.
type side struct {
	*rig
	name                                string
	acknowledged, committed, throughput *report.Series
	meters                              []meter
}

func (r *run) newSide(name string, g *rig) *side {
	s := &side{rig: g, name: name}
	s.acknowledged = r.New("logs", name+", append to acknowledgement", report.Milliseconds)
	s.committed = r.New("logs", name+", append to the last shard's commit", report.Milliseconds)
	s.throughput = r.New("logs throughput", name, "MB/s")
	charge := func(to string, pids ...int) {
		s.meters = append(s.meters, meter{r.New("logs CPU", name+": "+to, perGB), pids})
	}
	charge("daemon", g.writer.Pid())
	if g.cluster != nil {
		charge("all brokers", g.brokerPids()...)
	}
	charge("shards", g.Processes.Receivers...)
	charge("producer", os.Getpid())
	return s
}

// logs puts the same loads on the embedded log and, unless it is nil, the one on Kafka.
func (r *run) logs(ctx context.Context, kafka *rig) error {
	return r.withRig(ctx, func(g *rig) error {
		if err := g.startWriter(ctx, embedded, g.shards); err != nil {
			return err
		}
		sides := []*side{r.newSide("embedded log", g)}
		var bare *floor
		if kafka != nil {
			sides = append(sides, r.newSide("Kafka log", kafka))
			var err error
			bare, err = r.newFloor(ctx, kafka.cluster)
			if err != nil {
				return err
			}
			defer bare.client.Close()
		}
		err := r.takeTurns(len(sides), func(_, i int) error {
			if err := r.pace(ctx, sides[i]); err != nil || sides[i].cluster == nil {
				return err
			}
			return bare.pace(ctx, r.Rate, r.count(r.Paced))
		})
		if err == nil { // the floods come last, since a disk is uneven after them
			err = r.takeTurns(len(sides), func(_, i int) error { return r.flood(ctx, sides[i]) })
		}
		if err == nil {
			r.compare(sides, bare)
		}
		return err
	})
}

func (r *run) compare(sides []*side, bare *floor) {
	for _, s := range sides {
		r.Judge(report.Row{Name: "Append to acknowledgement, median, " + s.name, Figure: s.acknowledged.Median, Unit: report.Milliseconds})
		r.Judge(report.Row{Name: "Throughput at 1 KB, " + s.name, Figure: s.throughput.Median, Unit: s.throughput.Unit})
	}
	if bare != nil {
		own, kafka := sides[0], sides[1]
		r.ratio("Kafka log / embedded, append to commit", kafka.committed, own.committed)
		r.ratio("Kafka log / embedded, throughput", kafka.throughput, own.throughput)
		r.ratio("Kafka log's acknowledgement / Kafka's own commit", kafka.acknowledged, bare.committed)
	}
}

func (r *run) pace(ctx context.Context, s *side) error {
	if err := s.load.Warm(ctx, r.Warm); err != nil {
		return err
	}
	if err := system.Quiet(r.Dir); err != nil {
		return err
	}
	var trips []load.Trip
	first := s.producer.sent + 1
	u, err := s.Processes.During(func() (err error) {
		trips, err = s.load.Paced(ctx, r.Rate, load.Count(r.count(r.Paced)))
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	waits := make([]time.Duration, len(trips))
	for i, trip := range trips {
		at, err := s.producer.awaitAck(ctx, first+uint64(i))
		if err != nil {
			return err
		}
		waits[i] = at - trip.Due
	}
	s.acknowledged.AddTimes(usage.Usage{}, waits...)
	s.committed.AddTimes(u, load.Latencies(trips)...)
	return nil
}

func (r *run) flood(ctx context.Context, s *side) error {
	if _, err := s.load.Flood(ctx, r.Warm); err != nil {
		return err
	}
	if err := system.Quiet(r.Dir); err != nil {
		return err
	}
	return metered(s.meters, func() (float64, error) {
		var values float64
		before := s.gigabytes()
		u, err := s.Processes.During(func() (err error) {
			values, err = s.load.Flood(ctx, r.Flood)
			return err
		})
		if err != nil {
			return 0, fmt.Errorf("%s: %w", s.name, err)
		}
		s.throughput.Add(u, values*float64(s.Size)/megabyte)
		return s.gigabytes() - before, nil
	})
}

// gigabytes returns the size of all values that the log has been sent.
func (g *rig) gigabytes() float64 { return float64(g.load.Sent) * float64(g.load.Bytes()) / gigabyte }
