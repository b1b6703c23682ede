package delivery

import (
	"context"
	"fmt"
	"math"

	"github.com/logplayer/logplayer/bench/internal/board"
	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
)

// loaded is latency at shares of the slower system's top rate.
func (r *run) loaded(ctx context.Context) error {
	shape := system.Shape{Shards: shards, Size: kilobyte, Bulk: true}
	systems := []system.System{r.LogPlayer.Discarding()}
	if r.Kafka != "" {
		if err := r.warmKafka(ctx, shape); err != nil {
			return fmt.Errorf("warming Kafka: %w", err)
		}
		systems = append(systems, r.broker.System(true))
	}
	top := math.Inf(1)
	for _, sys := range systems {
		flooded := r.New("top rate", sys.Name, "MB/s")
		if err := r.flood(ctx, sys, shape, flooded); err != nil {
			return fmt.Errorf("%s: %w", sys.Name, err)
		}
		top = min(top, flooded.Median)
	}
	for _, percent := range []float64{10, 50, 80} {
		megabytes := top * percent / 100
		rate := max(int(megabytes*megabyte/(shards*kilobyte)), 1)
		c := r.contest("latency against load", report.Milliseconds)
		for _, sys := range systems {
			series := c.enter(fmt.Sprintf("%s at %v%%", sys.Name, percent), func(series *report.Series) error {
				return r.paceHard(ctx, sys, shape, rate, series)
			})
			series.Load = report.Load{Line: sys.Name, MegabytesPerSecond: megabytes}
		}
		if err := c.play(); err != nil {
			return err
		}
		if len(c.series) > 1 {
			name := fmt.Sprintf("Latency p99 at %v%% of the top rate: %s / LogPlayer", percent, systems[1].Name)
			r.ratio(name, c.series[1].P99, c.series[0].P99, report.AtLeast(4), report.AtLeast(10))
		}
	}
	return nil
}

// paceHard warms a system under the load that it then times.
func (r *run) paceHard(ctx context.Context, sys system.System, shape system.Shape, rate int, series *report.Series) error {
	return sys.Run(ctx, r.Dir, shape, func(s *system.Session) error {
		l := s.Load()
		if err := l.Warm(ctx, 0); err != nil {
			return err
		}
		if _, err := l.Paced(ctx, rate, load.Count(min(int(r.warm(s).Seconds()*float64(rate))+1, board.Kept))); err != nil {
			return err
		}
		var trips []load.Trip
		u, err := s.Processes.During(func() (err error) {
			trips, err = l.Paced(ctx, rate, load.Count(min(r.count(rate), board.Kept)))
			return err
		})
		if err == nil {
			series.AddTimes(u, load.Latencies(trips)...)
		}
		return err
	})
}
