package player

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// The states that users see.
const (
	Live       = "live"
	Recovering = "recovering"
	Suspended  = "suspended"
	Paused     = "paused"
	Halted     = "halted"
	// Standby means that another daemon feeds it for now.
	Standby = "standby"
)

// Status is one target at one moment.
type Status struct {
	Target
	History
	State string
	// Index is how far the target has all of its part of the log. It runs ahead of the stored
	// position while nothing in the log is for this target.
	Index uint64
	// Checked means that Index is known.
	Checked bool
	Err     error
	// Rejection is the entry that the target is halted on, if any.
	Rejection *connector.Rejection
}

// History is what has happened to a target since the player began to feed it.
type History struct {
	SentBytes, Failures uint64
	LastErr             error
	LastErrAt           time.Time
}

// counters collects a History from several goroutines.
type counters struct {
	sent atomic.Uint64

	mu   sync.Mutex
	rest History
}

func (t *counters) failed(err error, isNewOutage bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rest.LastErr, t.rest.LastErrAt = err, time.Now()
	if isNewOutage {
		t.rest.Failures++
	}
}

func (t *counters) history() History {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.rest
	h.SentBytes = t.sent.Load()
	return h
}

// Status returns the state of each target, and why the log cannot be read if it cannot.
func (p *Player) Status() ([]Status, error) {
	p.mu.Lock()
	members, r, failure := p.members, p.run, p.failure
	p.mu.Unlock()
	var feeds map[string]*feed
	var dispatched uint64
	if r != nil {
		feeds, dispatched = *r.feeds.Load(), r.fetcher.Index() // first, so that each queue has been offered all up to it
	}
	statuses := make([]Status, len(members))
	for i, m := range members {
		s := &statuses[i]
		*s = Status{Target: m.Target, History: m.history(), State: Suspended, Err: failure}
		if f := feeds[m.Name]; f != nil {
			f.fillStatus(s, dispatched)
		} else if m.Paused {
			s.State = Paused
		}
	}
	return statuses, failure
}

func (f *feed) fillStatus(s *Status, dispatched uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.State, s.Checked, s.Err = f.state(), f.checked, f.report.Err
	if errors.Is(s.Err, connector.ErrStandby) { // nothing is wrong, and the position that this daemon last saw is old
		s.Checked, s.Err = false, nil
		return
	}
	if r, ok := errors.AsType[rejection](s.Err); ok {
		s.Rejection = r.entry
	}
	if queue := f.queue.Status(); f.checked {
		s.Index = queue.Stored.Index()
		within := f.idleRange.from <= s.Index && s.Index <= f.idleRange.to
		if !queue.Pending || within && f.idleRange.open {
			s.Index = max(s.Index, dispatched)
		} else if within {
			s.Index = f.idleRange.to
		}
	}
}

// An idleRange is a range of the log that has nothing for a target. Status counts it as delivered. Otherwise
// a target with few entries would seem a minute behind whenever it has one to commit.
type idleRange struct {
	from, to uint64
	open     bool // no entry has followed it yet
}

// extend updates the range with the next span from the fetcher, given the index that the target has stored.
func (l *idleRange) extend(s span.Span, stored uint64) {
	if from := s.From().Index(); stored >= from {
		l.from = from
	} else if !l.open {
		return
	}
	l.to, l.open = s.To().Index(), true
	for e := range s.Entries() {
		l.to, l.open = e.Index()-1, false
		break
	}
}

// state returns the state that users see. It needs mu.
func (f *feed) state() string {
	switch queue := f.queue.Status(); {
	case f.paused:
		return Paused
	case errors.Is(f.report.Err, connector.ErrStandby):
		return Standby
	case f.reseeding:
		return Recovering
	case problem.IsHalt(f.report.Err):
		return Halted
	case f.report.Err != nil || queue.State == targetqueue.Suspended:
		return Suspended
	case queue.Recovering:
		return Recovering
	}
	return Live
}

// logState writes a line to the daemon's log if the state has changed.
func (f *feed) logState() {
	f.mu.Lock()
	state, report, index := f.state(), f.report, f.queue.Status().Stored.Index()
	// A connection that has just ended has no cause to show yet.
	changed := state != f.logged && report.Try > 0 && (state != Suspended || report.Err != nil)
	if changed {
		f.logged = state
	}
	f.mu.Unlock()
	level, detail := slog.LevelInfo, slog.Uint64("index", index)
	if errors.Is(report.Err, connector.ErrStandby) {
		detail = slog.Any("reason", report.Err)
	} else if report.Err != nil {
		level, detail = slog.LevelWarn, slog.Any("error", report.Err)
	}
	if changed {
		f.run.opts.Logger.Log(f.run.ctx, level, "target "+state, "target", f.name, detail)
	}
}
