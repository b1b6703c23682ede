package player

import (
	"errors"

	"github.com/logplayer/logplayer/health"
	"github.com/logplayer/logplayer/targetqueue"
)

// The states that users see.
const (
	Live       = "live"
	Recovering = "recovering"
	Suspended  = "suspended"
	Halted     = "halted"
)

// States lists them all.
var States = []string{Live, Recovering, Suspended, Halted}

// Status is one target at one moment.
type Status struct {
	Target
	State string
	// Index is how far the target has all of its part of the log. It runs ahead of the stored
	// position while nothing in the log is for this target.
	Index uint64
	// Checked means that Index is known.
	Checked bool
	Err     error
}

// Status returns the state of each target, and why the log cannot be read if it cannot.
func (p *Player) Status() ([]Status, error) {
	p.mu.Lock()
	r, failure := p.run, p.failure
	p.mu.Unlock()
	statuses := make([]Status, len(p.opts.Targets))
	if r == nil {
		for i, t := range p.opts.Targets {
			statuses[i] = Status{Target: t, State: Suspended, Err: failure}
		}
		return statuses, failure
	}
	dispatched := r.fetcher.Index() // first, so that each queue has been offered all up to it
	for i, f := range r.feeds {
		statuses[i] = f.status(dispatched)
	}
	return statuses, nil
}

func (f *feed) status(dispatched uint64) Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := Status{Target: f.Target, State: f.state(), Checked: f.checked, Err: f.report.Err}
	if queue := f.queue.Status(); f.checked && queue.Pending {
		s.Index = queue.Stored.Index()
	} else if f.checked {
		s.Index = max(queue.Stored.Index(), dispatched)
	}
	return s
}

// state needs mu.
func (f *feed) state() string {
	switch queue := f.queue.Status(); {
	case errors.Is(f.report.Err, health.ErrHalt):
		return Halted
	case f.report.Err != nil || queue.State == targetqueue.Suspended:
		return Suspended
	case queue.Recovering:
		return Recovering
	}
	return Live
}
