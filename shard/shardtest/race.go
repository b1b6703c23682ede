package shardtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
)

// rounds is how often a check that depends on timing is tried.
const rounds = 20

// both runs two calls side by side.
func both(a, b func() error) (errA, errB error) {
	done := make(chan error)
	go func() { done <- b() }()
	return a(), <-done
}

// watched looks for a moment at which the data and the position disagree.
func (t *trial[S]) watched(ctx context.Context) error {
	for range rounds {
		b := t.next(scratchlog.Small(2)...)
		applying, finish := context.WithCancel(ctx)
		err := errors.Join(both(func() (err error) {
			for err == nil && applying.Err() == nil {
				err = t.allOrNothing(ctx, b)
			}
			return err
		}, func() error {
			defer finish()
			return insist(ctx, t.store, firstLog, b.Span)
		}))
		if err != nil {
			return err
		}
		t.applied(firstLog, b)
	}
	return t.compare(ctx)
}

func (t *trial[S]) twoLogs(ctx context.Context) error {
	for range rounds {
		first, second := t.next(scratchlog.Small(1)...), t.ledger.Next(t.at[secondLog], scratchlog.Small(1)...)
		err := errors.Join(both(
			func() error { return insist(ctx, t.store, firstLog, first.Span) },
			func() error { return insist(ctx, t.store, secondLog, second.Span) }))
		if err != nil {
			return err
		}
		t.applied(firstLog, first)
		t.applied(secondLog, second)
	}
	return t.survives(ctx)
}

func (t *trial[S]) race(ctx context.Context) (err error) {
	if !t.Shared {
		return nil
	}
	rival, err := t.Open(ctx)
	if err != nil {
		return during("a second Open", err)
	}
	defer func() { err = errors.Join(err, during("Crash", t.Crash(rival))) }()

	// Taking turns first shows a position kept in memory, whatever the timing.
	won, late := t.next(scratchlog.Small(1)...), t.next(scratchlog.Small(1)...)
	if err := insist(ctx, rival, firstLog, won.Span); err != nil {
		return err
	}
	t.applied(firstLog, won)
	if err := t.refuse(ctx, "was applied through another store", late); err != nil {
		return err
	}
	for range rounds {
		if err := t.raceOnce(ctx, rival); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial[S]) raceOnce(ctx context.Context, rival S) error {
	a, b := t.next(scratchlog.Small(1)...), t.next(scratchlog.Small(1)...)
	errA, errB := both(
		func() error { return t.store.Apply(ctx, firstLog, a.Span) },
		func() error { return rival.Apply(ctx, firstLog, b.Span) })
	switch {
	case errA == nil && errB == nil:
		return fmt.Errorf("both stores applied %v. Lock the position, or make its update conditional on From", a)
	case errA != nil && errB != nil: // a conflict may abort both
		if err := insist(ctx, t.store, firstLog, a.Span); err != nil {
			return err
		}
	}
	keys, err := t.Keys(ctx, t.store)
	if err != nil {
		return during("Keys", err)
	}
	t.at[firstLog] = a.To()
	t.ledger.Won(keys, a, b)
	return t.compare(ctx)
}
