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
		own := r.newSide("embedded log", g)
		paces := []func() error{func() error { return r.pace(ctx, own) }}
		floods := []func() error{func() error { return r.flood(ctx, own) }}
		var replicated *side
		var peer peerSeries
		if kafka != nil {
			replicated, peer = r.newSide("Kafka log", kafka), r.newPeerSeries()
			paces = append(paces, func() error { return r.paceBesideBare(ctx, replicated, peer.bare) },
				func() error { return r.paceTransactions(ctx, kafka.cluster, peer.latency) })
			floods = append(floods, func() error { return r.flood(ctx, replicated) },
				func() error { return r.floodTransactions(ctx, kafka.cluster, peer.throughput) })
		}
		for _, turns := range [][]func() error{paces, floods} { // the floods come last, since a disk is uneven after them
			if err := r.takeTurns(len(turns), func(_, i int) error { return turns[i]() }); err != nil {
				return err
			}
		}
		r.show(own)
		if kafka != nil {
			r.show(replicated)
			r.compare(own, replicated, peer)
		}
		return nil
	})
}

// peerSeries are of Kafka by itself, on the log's brokers.
type peerSeries struct{ bare, latency, throughput *report.Series }

func (r *run) newPeerSeries() peerSeries {
	return peerSeries{
		bare:       r.New("logs", "floor: bare produce", report.Milliseconds),
		latency:    r.New("logs", "Kafka's transactions, send to the last consumer", report.Milliseconds),
		throughput: r.New("logs throughput", "Kafka's transactions, one partition", "MB/s"),
	}
}

func (r *run) show(s *side) {
	r.Judge(report.Row{Name: "Append to acknowledgement, median, " + s.name, Figure: s.acknowledged.Median, Unit: report.Milliseconds})
	r.Judge(report.Row{Name: "Throughput at 1 KB, " + s.name, Figure: s.throughput.Median, Unit: s.throughput.Unit})
}

func (r *run) compare(own, kafka *side, peer peerSeries) {
	r.ratio("Kafka log / embedded, append to commit", kafka.committed.Median, own.committed.Median, none, none)
	r.ratio("Kafka log / embedded, throughput", kafka.throughput.Median, own.throughput.Median, none, none)
	r.ratio("Kafka log's acknowledgement / bare produce, median", kafka.acknowledged.Median, peer.bare.Median, report.AtMost(1.4), report.AtMost(1.15))
	r.ratio("To the last shard, mean: Kafka's transactions / Kafka log", peer.latency.Mean, kafka.committed.Mean, report.AtLeast(2), report.AtLeast(4))
	r.ratio("To the last shard, p99: Kafka's transactions / Kafka log", peer.latency.P99, kafka.committed.P99, report.AtLeast(2), report.AtLeast(6))
	r.ratio("Throughput: Kafka log / Kafka's transactions on one partition", kafka.throughput.Median, peer.throughput.Median, report.AtLeast(0.9), report.AtLeast(1.2))
}

func (r *run) pace(ctx context.Context, s *side) error {
	if err := r.warm(ctx, s); err != nil {
		return err
	}
	return r.timePaced(ctx, s, r.count(r.Paced))
}

func (r *run) warm(ctx context.Context, s *side) error {
	if err := s.load.Warm(ctx, r.Warm); err != nil {
		return err
	}
	return system.Quiet(r.Dir)
}

func (r *run) timePaced(ctx context.Context, s *side, n int) error {
	var trips []load.Trip
	first := s.producer.sent + 1
	u, err := s.Processes.During(func() (err error) {
		trips, err = s.load.Paced(ctx, r.Rate, load.Count(n))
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
