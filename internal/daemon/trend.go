package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/internal/txlog"
)

// trendSeconds is the time over which rates are taken.
const trendSeconds = 10

// A sample is the daemon at one moment.
type sample struct {
	at      time.Time
	log     txlog.Description // empty if it is out of reach
	failure error
	targets []player.Status
	marks   marks
}

// Marks are the counters of a sample, by what they count.
type marks map[mark]uint64

type mark struct{ kind, name string }

var (
	endMark     = mark{kind: "end"}
	writtenMark = mark{kind: "written"}
)

func targetMark(name string) mark { return mark{"target", name} }
func holdMark(name string) mark   { return mark{"hold", name} }

func (d *Daemon) sample(ctx context.Context) sample {
	s := sample{marks: marks{}}
	targets, failure := d.player.Status() // first, so that no target seems past the log's end
	s.log, s.failure = d.describe(ctx)
	s.at, s.targets = time.Now(), targets
	if s.failure == nil && d.embedded == nil {
		s.failure = failure
	}
	if s.log.Name != "" {
		s.marks[endMark] = s.log.End.Index()
	}
	for _, t := range targets {
		if t.Checked && t.Err == nil && !t.Paused { // so that its rate starts afresh when it does
			s.marks[targetMark(t.Name)] = t.Index
		}
	}
	if d.embedded != nil {
		s.marks[writtenMark] = uint64(d.embedded.Info().Written)
		for name, index := range d.embedded.Holds() {
			s.marks[holdMark(name)] = index
		}
	}
	return s
}

// watch takes a sample each second.
func (d *Daemon) watch(ctx context.Context) {
	for {
		d.trend.add(d.sample(ctx))
		if retry.Sleep(ctx, time.Second, nil) != nil {
			return
		}
	}
}

// A trend is the latest samples.
type trend struct {
	mu      sync.Mutex
	samples []sample // oldest first
}

func (t *trend) add(s sample) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.samples = append(t.samples[max(len(t.samples)+1-trendSeconds, 0):], sample{at: s.at, marks: s.marks})
}

// rate returns how fast a counter has risen up to a sample, since it last went back or was unknown.
func (t *trend) rate(now sample, m mark) float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	since := now
	for i := len(t.samples) - 1; i >= 0; i-- {
		s := t.samples[i]
		if value, known := s.marks[m]; s.at.After(now.at) {
			continue
		} else if !known || value > since.marks[m] {
			break
		}
		since = s
	}
	return float64(now.marks[m]-since.marks[m]) / max(now.at.Sub(since.at).Seconds(), 1)
}
