package shardtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// These checks make one call at a time, to a store that nothing disturbs.

func (t *trial[S]) empty(ctx context.Context) error {
	if err := t.reopen(ctx); err != nil {
		return err
	}
	if err := t.compare(ctx); err != nil {
		return during("the storage must be empty at first", err)
	}
	return t.refuse(ctx, "leaves a gap", t.ledger.Next(scratchlog.Ahead(span.Position{}, 5), scratchlog.Small(1)...))
}

func (t *trial[S]) fitting(ctx context.Context) error {
	if err := t.advance(ctx, t.next(scratchlog.Small(3)...)); err != nil {
		return err
	}
	// A hole that takes the index past 32 bits, a new timeline, and an entry with no mutations.
	from := t.at[firstLog]
	to := scratchlog.Forked(scratchlog.Ahead(from, 1<<33))
	return t.advance(ctx, t.ledger.Between(from, to, scratchlog.Entry{Records: 1}, scratchlog.Entry{}, scratchlog.Entry{Records: 3}))
}

func (t *trial[S]) misfits(ctx context.Context) error {
	last := t.next(scratchlog.Small(2)...)
	if err := t.advance(ctx, last); err != nil {
		return err
	}
	type misfit struct {
		why   string
		batch scratchlog.Batch
	}
	at := last.To()
	misfits := []misfit{
		{"was applied before", last},
		{"ends at the stored position", t.ledger.Next(last.From(), scratchlog.Small(2)...)},
		{"overlaps the stored position", t.ledger.Next(last.From(), scratchlog.Small(3)...)},
		{"begins at the empty position", t.ledger.Between(span.Position{}, scratchlog.Ahead(at, 1), scratchlog.Small(1)...)},
		{"leaves a gap", t.ledger.Next(scratchlog.Ahead(at, 1), scratchlog.Small(1)...)},
		{"is a marker that leaves a gap", t.ledger.Between(scratchlog.Ahead(at, 1), scratchlog.Ahead(at, 2))},
	}
	for _, stranger := range scratchlog.Strangers(at) {
		misfits = append(misfits, misfit{"has another " + stranger.Part, t.ledger.Next(stranger.Position, scratchlog.Small(1)...)})
	}
	for _, m := range misfits {
		if err := t.refuse(ctx, m.why, m.batch); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial[S]) refuse(ctx context.Context, why string, b scratchlog.Batch) error {
	if err := t.store.Apply(ctx, firstLog, b.Span); !errors.Is(err, shard.ErrMoved) {
		return fmt.Errorf("the span %v %s, but Apply returned %s instead of shard.ErrMoved. "+
			"Compare the whole stored position with From, inside the transaction", b, why, outcome(err))
	}
	return during(fmt.Sprintf("after ErrMoved for %v, which %s", b, why), t.compare(ctx))
}

func outcome(err error) string {
	if err == nil {
		return "nil"
	}
	return fmt.Sprintf("%q", err)
}

// moves has spans with no entries go forwards, backwards, and to another timeline, selector and log.
func (t *trial[S]) moves(ctx context.Context) error {
	at := t.at[firstLog]
	path := []span.Position{scratchlog.Ahead(at, 9), scratchlog.Ahead(at, 4)}
	for _, stranger := range scratchlog.Strangers(scratchlog.Ahead(at, 4)) {
		path = append(path, stranger.Position)
	}
	for _, to := range path {
		if err := t.advance(ctx, scratchlog.Batch{Span: span.Move(t.at[firstLog], to)}); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial[S]) rejection(ctx context.Context) error {
	if t.Bad.Table() == "" {
		return nil
	}
	good := scratchlog.Entry{Records: 2}
	b := t.next(good, scratchlog.Entry{Records: 1, Then: []span.Mutation{t.Bad}}, good)
	if err := t.store.Apply(ctx, firstLog, b.Span); !isRejection(err) {
		return fmt.Errorf("the span %v holds the Bad mutation, but Apply returned %s. Return an error made by shard.Reject", b, outcome(err))
	}
	if err := t.compare(ctx); err != nil {
		return during("a rejected span must change nothing", err)
	}
	// What the rejected span left in a buffer would come out with this one.
	return t.advance(ctx, t.next(good))
}

func (t *trial[S]) snapshot(ctx context.Context) error {
	source, ok := shard.Store(t.store).(shard.Snapshotter)
	if !ok {
		return nil
	}
	begun := 0
	err := source.Snapshot(ctx, func(positions map[string]span.Position) error {
		begun++
		for log, at := range t.at {
			if positions[log] != at {
				return fmt.Errorf("it has log %q at %v instead of %v. Read the positions with the records", log, positions[log], at)
			}
		}
		return nil
	}, func(string, []byte, []byte) error {
		if begun == 0 {
			return errors.New("a record came first. Call begin before record")
		}
		return nil
	})
	if err == nil && begun != 1 {
		return fmt.Errorf("begin was called %d times. Call it once", begun)
	}
	return err
}

func (t *trial[S]) large(ctx context.Context) error {
	if err := t.advance(ctx, t.next(scratchlog.Entry{Records: 1000}, scratchlog.Entry{Records: 1, Padding: scratchlog.LargePadding})); err != nil {
		return err
	}
	return t.survives(ctx)
}
