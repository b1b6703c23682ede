package retry

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// A Loop tries one thing until that succeeds. The zero Loop waits as a Backoff does. It must not be copied.
type Loop struct {
	// HaltWait, if set, is the steady wait after a failure that needs a person.
	HaltWait time.Duration
	// MinWait is the least wait, for tries that are expensive. It doubles with each failure, up to MaxMinWait.
	MinWait, MaxMinWait time.Duration
	// Wake, if set, cuts a wait short.
	Wake <-chan struct{}

	tries atomic.Uint64
}

// Tries returns how many tries have begun, which is also the number of the latest.
func (l *Loop) Tries() uint64 { return l.tries.Load() }

// Run calls try until it returns nil or ctx ends, and reports each failure in between. A try calls worked once
// it has got somewhere, so that its failure counts as the start of a new outage.
func (l *Loop) Run(ctx context.Context, try func(ctx context.Context, worked func()) error, failed func(error)) {
	backoff, least := Backoff{}, l.MinWait
	for {
		l.tries.Add(1)
		var worked atomic.Bool
		err := try(ctx, func() { worked.Store(true) })
		if err == nil || ctx.Err() != nil {
			return
		}
		failed(err)
		if worked.Load() {
			backoff, least = Backoff{}, l.MinWait
		}
		wait := l.HaltWait
		if wait == 0 || !problem.IsHalt(err) {
			wait = max(backoff.Next(), least)
			least = max(min(2*least, l.MaxMinWait), l.MinWait)
		}
		if Sleep(ctx, wait, l.Wake) != nil {
			return
		}
	}
}
