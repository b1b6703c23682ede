// Package recovery reads from the log exactly what a target has missed, at the target's pace.
package recovery

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A Log yields touching spans after a position, with the mutations that any selector takes.
type Log interface {
	Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error]
}

// A Queue is one target's queue, with waits added.
type Queue interface {
	// Missing waits until a range is missing.
	Missing(ctx context.Context) (targetqueue.Range, error)
	// Push hands over the range's next span, and waits until there is room for another. It
	// reports whether the range is still wanted.
	Push(ctx context.Context, term uint64, s span.Span) (bool, error)
}

// Options configure a Recovery.
type Options struct {
	Log Log
	// Readers is how many targets may be reading at one instant. They take turns span by span.
	// The default leaves a processor to the live targets.
	Readers int
	// Live, if set, returns the log's end, and the last index that went to a live target.
	Live func() (end, delivered uint64)
}

// A Recovery serves all the targets of one log.
type Recovery struct {
	log   Log
	live  func() (end, delivered uint64)
	turns turns
}

// New returns a Recovery.
func New(opts Options) *Recovery {
	if opts.Readers == 0 {
		opts.Readers = max(1, runtime.GOMAXPROCS(0)-1)
	}
	if opts.Live == nil {
		opts.Live = func() (end, delivered uint64) { return 0, 0 }
	}
	return &Recovery{log: opts.Log, live: opts.Live, turns: turns{free: opts.Readers}}
}

// Run fills each gap of one target's queue, until the log fails or ctx ends.
func (r *Recovery) Run(ctx context.Context, selector span.Selector, q Queue) error {
	for {
		missing, err := q.Missing(ctx)
		if err != nil {
			return err
		}
		if err := r.fill(ctx, selector, q, missing); err != nil {
			return err
		}
	}
}

func (r *Recovery) fill(ctx context.Context, selector span.Selector, q Queue, missing targetqueue.Range) error {
	next, stop := iter.Pull2(r.log.Read(ctx, missing.After, missing.To, []span.Selector{selector}))
	defer stop()
	pace := newPacer(missing.After.Index(), r.live)
	at := place{index: missing.After.Index()}
	for {
		var s span.Span
		var took time.Duration
		var more bool
		err := r.turns.take(ctx, at, func() (err error) {
			began := time.Now()
			s, err, more = next()
			took = time.Since(began)
			return err
		})
		if err != nil {
			return fmt.Errorf("reading entries %d to %d: %w", missing.After.Index()+1, missing.To, err)
		} else if !more {
			return nil
		}
		at = place{s.To().Index(), s.To().Index() - at.index}
		pieces, pause := pace.spread(s, took, time.Now())
		for _, piece := range pieces {
			if wanted, err := q.Push(ctx, missing.Term, piece); !wanted {
				return err
			}
			// The pause holds a turn, so that many recoveries disturb live targets no more than one does.
			if pause > 0 {
				if err := r.turns.take(ctx, at, func() error { return retry.Sleep(ctx, pause, nil) }); err != nil {
					return err
				}
			}
		}
	}
}
