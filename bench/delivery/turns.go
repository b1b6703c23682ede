package delivery

import (
	"context"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

// A contest is series that take turns, so that a slow spell of the machine falls on all alike.
type contest struct {
	run     *run
	measure string
	unit    string
	series  []*report.Series
	turns   []func(*report.Series) error
}

func (r *run) contest(measure, unit string) *contest {
	return &contest{run: r, measure: measure, unit: unit}
}

// enter adds a series, which each call of turn must add to.
func (c *contest) enter(name string, turn func(*report.Series) error) *report.Series {
	s := c.run.New(c.measure, name, c.unit)
	c.series, c.turns = append(c.series, s), append(c.turns, turn)
	return s
}

// play starts each round one place further on.
func (c *contest) play() error {
	for round := range c.run.Rounds {
		for place := range c.turns {
			i := (round + place) % len(c.turns)
			if err := c.turns[i](c.series[i]); err != nil {
				return fmt.Errorf("%s: %w", c.series[i].Name, err)
			}
		}
	}
	return nil
}

// warm gives a JVM longer, since a new topic sends some of its code back to the compiler.
func (r *run) warm(s *system.Session) time.Duration {
	if s.JVM {
		return 4 * r.Warm
	}
	return r.Warm
}

// pace warms the load's path, and then times one paced turn.
func (r *run) pace(ctx context.Context, s *system.Session, l *load.Load, rate, n int) (trips []load.Trip, u usage.Usage, err error) {
	if err := l.Warm(ctx, r.warm(s)); err != nil {
		return nil, u, err
	}
	if err := system.Quiet(r.Dir); err != nil {
		return nil, u, err
	}
	u, err = s.Processes.During(func() error {
		trips, err = l.Paced(ctx, rate, load.Count(n))
		return err
	})
	return trips, u, err
}
