package shardtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

const (
	firstLog  = "shardtest"
	secondLog = "shardtest-2"
)

// A trial is one run of Check. Between checks, the store is open and matches at and ledger.
type trial[S shard.Store] struct {
	Options[S]
	store  S
	isOpen bool
	at     map[string]span.Position // by log name
	ledger *scratchlog.Ledger
}

func (t *trial[S]) crash() error {
	if !t.isOpen {
		return nil
	}
	t.isOpen = false
	return during("Crash", t.Crash(t.store))
}

func (t *trial[S]) reopen(ctx context.Context) (err error) {
	if err := t.crash(); err != nil {
		return err
	}
	t.store, err = t.Open(ctx)
	t.isOpen = err == nil
	return during("Open", err)
}

func (t *trial[S]) next(entries ...scratchlog.Entry) scratchlog.Batch {
	return t.ledger.Next(t.at[firstLog], entries...)
}

func (t *trial[S]) applied(log string, b scratchlog.Batch) {
	t.at[log] = b.To()
	t.ledger.Applied(b.Records)
}

// advance applies a span that fits, with nothing else going on.
func (t *trial[S]) advance(ctx context.Context, b scratchlog.Batch) error {
	if err := t.store.Apply(ctx, firstLog, b.Span); err != nil {
		return fmt.Errorf("the span %v begins at the stored position, but Apply failed: %w", b, err)
	}
	t.applied(firstLog, b)
	return during(fmt.Sprintf("after Apply of %v returned nil", b), t.compare(ctx))
}

// insist applies a span as a player would, when contention or an earlier try may get in the way.
func insist(ctx context.Context, store shard.Store, log string, s span.Span) (err error) {
	for range 10 {
		err = store.Apply(ctx, log, s)
		if err == nil || isRejection(err) {
			break
		}
		if pos, err := store.Position(ctx, log); err == nil && pos == s.To() {
			return nil
		}
	}
	return during(fmt.Sprintf("Apply of %v, which fits, keeps failing", s), err)
}

// compare checks the store while no Apply is under way.
func (t *trial[S]) compare(ctx context.Context) error {
	for _, log := range []string{firstLog, secondLog} {
		pos, err := t.store.Position(ctx, log)
		if err != nil {
			return during("Position", err)
		}
		if pos != t.at[log] {
			return fmt.Errorf("the position of log %q is %v instead of %v. "+
				"It must be the To of that log's last applied span, durable before Apply returns", log, pos, t.at[log])
		}
	}
	keys, err := t.Keys(ctx, t.store)
	if err != nil {
		return during("Keys", err)
	}
	return t.ledger.Compare(keys)
}

// allOrNothing checks the store while b may commit at any moment. It finds nothing if b does so
// between its reads.
func (t *trial[S]) allOrNothing(ctx context.Context, b scratchlog.Batch) error {
	before, err1 := t.store.Position(ctx, firstLog)
	keys, err2 := t.Keys(ctx, t.store)
	after, err3 := t.store.Position(ctx, firstLog)
	switch err := errors.Join(during("Position", err1), during("Keys", err2), during("Position", err3)); {
	case err != nil:
		return err
	case before == b.From() && after == b.From():
		return t.ledger.Compare(keys)
	case before == b.To() && after == b.To():
		return t.ledger.Compare(keys, b.Records...)
	case before == b.From() && after == b.To():
		return nil
	}
	return fmt.Errorf("the position was %v and then %v, but it may only step from the start of %v to its end. "+
		"Commit a span as one transaction", before, after, b)
}

func isRejection(err error) bool {
	_, rejected := errors.AsType[apply.Rejected](err)
	return rejected
}

func during(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
