package shardtest

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/span"
)

// survives checks that all that was acknowledged is there after a crash.
func (t *trial[S]) survives(ctx context.Context) error {
	if err := t.reopen(ctx); err != nil {
		return err
	}
	return during("after Crash and Open", t.compare(ctx))
}

// crashes reads nothing between Apply and the crash, since a read might flush.
func (t *trial[S]) crashes(ctx context.Context) error {
	for _, entries := range []int{1, 0, 3} {
		b := t.ledger.Between(t.at[firstLog], scratchlog.Ahead(t.at[firstLog], 3), scratchlog.Small(entries)...)
		if err := t.store.Apply(ctx, firstLog, b.Span); err != nil {
			return during(fmt.Sprintf("Apply of %v, which fits", b), err)
		}
		t.applied(firstLog, b)
		if err := t.survives(ctx); err != nil {
			return err
		}
	}
	return nil
}

// unstorable tries to make the position's write fail and no other. No log has an empty name, and
// some storage, such as bbolt, takes no empty key. The store may fail or not, but not by halves.
func (t *trial[S]) unstorable(ctx context.Context) error {
	b := t.ledger.Next(span.Position{}, scratchlog.Small(1)...)
	err := t.store.Apply(ctx, "", b.Span)
	if pos, _ := t.store.Position(ctx, ""); err == nil || pos == b.To() { // a store may refuse the name here too
		t.ledger.Applied(b.Records)
	}
	return during("Apply for a log with no name returned "+outcome(err), t.survives(ctx))
}

// maxLooks ends the check for a store that polls its context.
const maxLooks = 100

// interruptions stops Apply at each of its steps in turn. A database driver looks at the context
// for each statement, so this falls between any two writes without knowing what they are.
func (t *trial[S]) interruptions(ctx context.Context) error {
	for look := int64(1); look <= maxLooks; look++ {
		b := t.next(scratchlog.Small(2)...)
		reached, err := t.interrupt(ctx, b, look)
		if err != nil {
			return during(fmt.Sprintf("the context of Apply ended at look %d", look), err)
		}
		if !reached {
			break
		}
	}
	return nil
}

func (t *trial[S]) interrupt(ctx context.Context, b scratchlog.Batch, look int64) (reached bool, err error) {
	f := new(fuse)
	f.Context, f.cancel = context.WithCancel(ctx)
	f.left.Store(look)
	err = t.store.Apply(f, firstLog, b.Span)
	reached = f.left.Load() <= 0
	f.cancel()
	if isRejection(err) {
		return reached, fmt.Errorf("the store rejected good data with %w, which would halt it. Keep shard.Reject for bad data", err)
	}
	if err != nil {
		if err := t.reopen(ctx); err != nil {
			return reached, err
		}
		if err := t.allOrNothing(ctx, b); err != nil {
			return reached, err
		}
		if err := insist(ctx, t.store, firstLog, b.Span); err != nil {
			return reached, err
		}
	}
	t.applied(firstLog, b)
	return reached, t.compare(ctx)
}

// A fuse is a context that ends once it has been looked at a number of times.
type fuse struct {
	context.Context
	cancel context.CancelFunc
	left   atomic.Int64
}

func (f *fuse) look() context.Context {
	if f.left.Add(-1) <= 0 {
		f.cancel()
	}
	return f.Context
}

func (f *fuse) Done() <-chan struct{} { return f.look().Done() }
func (f *fuse) Err() error            { return f.look().Err() }
