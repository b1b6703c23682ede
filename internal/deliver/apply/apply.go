// Package apply is the store's side of delivery. It judges spans, commits those that fit as one
// group, and finds the entry behind a rejection. Shards and built-in targets share it.
package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// Store is shard.Store, which states the contract.
type Store interface {
	Position(ctx context.Context, log string) (span.Position, error)
	Apply(ctx context.Context, log string, s span.Span) error
}

// Emptier is shard.Emptier.
type Emptier interface {
	Empty(ctx context.Context, log string, move span.Span) error
}

// ErrTooMuch is returned by a store of LogPlayer's own for a span that it takes only in smaller pieces.
// It never is for a single entry.
var ErrTooMuch = errors.New("the span is too much for one transaction")

// Rejected is the error that shard.Reject makes.
type Rejected struct{ Err error }

func (r Rejected) Error() string { return r.Err.Error() }
func (r Rejected) Unwrap() error { return r.Err }

// A fixable error is the cause of a rejection that skipping the entry would not fix.
type fixable interface {
	error
	Remedy(target string) string
}

func rejectionOf(index uint64, err error) *connector.Rejection {
	rejection := &connector.Rejection{Index: index, Reason: err.Error()}
	if cause, ok := errors.AsType[fixable](err); ok {
		rejection.Remedy = cause.Remedy(connector.TargetName)
	} else if own, ok := errors.AsType[Rejected](err); ok {
		if cause, isProblem := own.Err.(*problem.Problem); isProblem { //nolint:errorlint // one that is wrapped is about a part of the entry
			rejection.Reason, rejection.Remedy = problem.Split(cause)
		}
	}
	return rejection
}

// A Committer applies one log's spans to one store. It is for one goroutine at a time.
type Committer struct {
	Store Store
	Log   string

	pos   span.Position
	known bool // pos was right when last seen; the store's comparison catches it if it no longer is
}

// Commit applies what fits of the spans, and returns the store's position afterwards. That
// position always comes from the store, and never from the committer's memory alone.
func (c *Committer) Commit(ctx context.Context, spans []span.Span) (span.Position, *connector.Rejection, error) {
	fresh := false
	for {
		if !c.known {
			pos, err := c.Store.Position(ctx, c.Log)
			if err != nil {
				return span.Position{}, nil, err
			}
			c.pos, c.known, fresh = pos, true, true
		}
		group, ok := gather(spans, c.pos)
		if !ok {
			c.known = fresh
			if fresh {
				return c.pos, nil, nil
			}
			continue
		}
		rejection, err := c.apply(ctx, group)
		if err == nil {
			return c.pos, rejection, nil
		}
		if err := c.reread(ctx, err); err != nil {
			return span.Position{}, nil, err
		}
		fresh = true
	}
}

// Move applies an operator's move, unjudged and once. It returns ErrMoved unless the store was at
// the move's beginning. After any other error, the outcome is unknown.
func (c *Committer) Move(ctx context.Context, move span.Span) error {
	c.known = false
	return c.Store.Apply(ctx, c.Log, move)
}

// reread reads the position again after ErrMoved. It returns any other cause, after which the outcome is unknown.
func (c *Committer) reread(ctx context.Context, cause error) error {
	c.known = false
	if !errors.Is(cause, connector.ErrMoved) {
		return cause
	}
	pos, err := c.Store.Position(ctx, c.Log)
	if err != nil {
		return err
	}
	if pos == c.pos {
		return fmt.Errorf("the store's Apply says that its position has moved from %v, and its Position says that it has not", pos)
	}
	c.pos, c.known = pos, true
	return nil
}

// gather joins into one span all that continues from pos.
func gather(spans []span.Span, pos span.Position) (span.Span, bool) {
	var fitting []span.Span
	for _, s := range spans {
		if rest, verdict := span.Judge(s, pos); verdict == span.Fits {
			fitting, pos = append(fitting, rest), rest.To()
		}
	}
	group, n := span.Chain(fitting)
	return group, n > 0
}

// apply bisects a rejected span until it has applied everything before the bad entry. It also bisects
// one that is too large, until the store takes its pieces.
func (c *Committer) apply(ctx context.Context, s span.Span) (*connector.Rejection, error) {
	err := c.Store.Apply(ctx, c.Log, s)
	if err == nil {
		c.pos = s.To()
		return nil, nil
	}
	if _, rejected := errors.AsType[Rejected](err); !rejected && !errors.Is(err, ErrTooMuch) {
		return nil, err
	}
	var indexes []uint64
	for e := range s.Entries() {
		indexes = append(indexes, e.Index())
	}
	switch len(indexes) {
	case 0:
		return nil, err // a marker holds no data that could be bad
	case 1:
		return rejectionOf(indexes[0], err), nil
	}
	head, tail := s.Cut(indexes[len(indexes)/2-1])
	if rejection, err := c.apply(ctx, head); rejection != nil || err != nil {
		return rejection, err
	}
	return c.apply(ctx, tail)
}
