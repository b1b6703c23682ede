package status

import (
	"context"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/txlog"
)

// trendSeconds is the time over which rates are taken.
const trendSeconds = 10

// A sample is the daemon at one moment.
type sample struct {
	at       time.Time
	log      txlog.Description // empty if it is out of reach
	failure  error
	targets  []player.Status
	counters counters
}

// counters are the values of a sample, by what they count.
type counters map[counter]uint64

type counter struct{ kind, name string }

var (
	endCounter     = counter{kind: "end"}
	writtenCounter = counter{kind: "written"}
)

func targetCounter(name string) counter { return counter{"target", name} }
func holdCounter(name string) counter   { return counter{"hold", name} }

func (m *Monitor) sample(ctx context.Context) sample {
	s := sample{counters: counters{}}
	targets, failure := m.control.Player().Status() // first, so that no target seems past the log's end
	s.log, s.failure = m.describe(ctx)
	s.at, s.targets = time.Now(), targets
	if s.failure == nil && m.keeper == nil {
		s.failure = failure
	}
	if s.log.Name != "" {
		s.counters[endCounter] = s.log.End.Index()
	}
	for _, t := range targets {
		if t.Checked && t.Err == nil && !t.Paused { // so that its rate starts afresh when it does
			s.counters[targetCounter(t.Name)] = t.Index
		}
	}
	if m.keeper != nil {
		s.counters[writtenCounter] = uint64(m.keeper.Info().Written)
		for name, index := range m.keeper.Holds() {
			s.counters[holdCounter(name)] = index
		}
	}
	return s
}

// Probe returns once a sample could be taken, which shows that the daemon is not stuck.
func (m *Monitor) Probe(ctx context.Context) { m.sample(ctx) }

// Run takes a sample each second, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for {
		m.trend.add(m.sample(ctx))
		if retry.Sleep(ctx, time.Second, nil) != nil {
			return
		}
	}
}

// A trend keeps the samples of the last trendSeconds, from which rates are computed.
type trend struct {
	mu      sync.Mutex
	samples []sample // oldest first
}

func (t *trend) add(s sample) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.samples = append(t.samples[max(len(t.samples)+1-trendSeconds, 0):], sample{at: s.at, counters: s.counters})
}

// rate returns how fast a counter has risen up to a sample, since it last went back or was unknown.
func (t *trend) rate(now sample, m counter) float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	since := now
	for i := len(t.samples) - 1; i >= 0; i-- {
		s := t.samples[i]
		if s.at.After(now.at) {
			continue
		}
		if value, known := s.counters[m]; !known || value > since.counters[m] {
			break
		}
		since = s
	}
	return float64(now.counters[m]-since.counters[m]) / max(now.at.Sub(since.at).Seconds(), 1)
}
