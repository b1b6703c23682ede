// Package delta is the target that appends mutations to a Delta table, as rows.
// docs/delta.md says what it promises.
//
// A span becomes Parquet files and then one commit, which has the position in txn actions and is
// written only if its version is free. In the background, the store compacts small files, writes
// checkpoints and deletes what is no longer needed.
package delta

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A Store is a shard.Store and a shard.Emptier.
type Store struct {
	// turn holds the table. To receive it is to have the turn.
	turn      chan *table
	spare     atomic.Pointer[[]*filer] // from the last span
	mismatch  atomic.Pointer[mismatch] // why the last span was rejected, if it was for that
	committed notify.Bell

	life context.Context
	stop context.CancelCauseFunc
	work sync.WaitGroup
}

var (
	errClosed = errors.New("the Delta target is closed")
	errStale  = errors.New("the table has changed under the files")
)

// Open returns a store for the table in a bucket. It reads nothing yet, and makes the table with
// the first commit if there is none.
func Open(files bucket.Bucket, logger *slog.Logger) *Store {
	s := &Store{turn: make(chan *table, 1), committed: notify.NewBell()}
	s.turn <- &table{bucket: files}
	s.life, s.stop = context.WithCancelCause(context.Background())
	s.work.Go(func() { s.keepUp(files, logger) })
	return s
}

// Close ends the background work, and waits for a commit that is under way.
func (s *Store) Close() error {
	s.stop(errClosed)
	s.turn <- <-s.turn
	s.work.Wait()
	return nil
}

func (s *Store) take(ctx context.Context) (*table, error) {
	select {
	case t := <-s.turn:
		if err := context.Cause(s.life); err != nil {
			s.turn <- t
			return nil, err
		}
		return t, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *Store) inTurn(ctx context.Context, f func(*table) error) error {
	t, err := s.take(ctx)
	if err != nil {
		return err
	}
	defer func() { s.turn <- t }()
	return f(t)
}

// Position implements shard.Store. The reading goes on if ctx ends, so that a table which takes
// longer to open than a probe waits is open for a later one.
func (s *Store) Position(ctx context.Context, log string) (span.Position, error) {
	t, err := s.take(ctx)
	if err != nil {
		return span.Position{}, err
	}
	var pos span.Position
	done := make(chan error, 1)
	go func() { // Close waits for the turn
		err := t.refresh(s.life)
		if err == nil {
			pos = t.position(log)
		}
		s.turn <- t
		done <- err
	}()
	select {
	case err := <-done:
		return pos, err
	case <-ctx.Done():
		return span.Position{}, context.Cause(ctx)
	}
}

// Apply implements shard.Store.
func (s *Store) Apply(ctx context.Context, log string, sp span.Span) (err error) {
	for err = errStale; errors.Is(err, errStale); {
		err = s.try(ctx, log, sp)
	}
	return err
}

func (s *Store) try(ctx context.Context, log string, sp span.Span) error {
	var d draft
	err := s.inTurn(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		d.claim, d.definition = t.claim(fencePrefix+log), t.definition
		return t.expect(log, sp.From())
	})
	if err != nil {
		return err
	}
	if d.definition == nil {
		d.definition = newDefinition()
	}
	filers, err := d.file(ctx, log, sp, *cmp.Or(s.spare.Swap(nil), new([]*filer)))
	cause, _ := errors.AsType[*mismatch](err)
	s.mismatch.Store(cause)
	if err != nil {
		d.withdraw(ctx)
		return err
	}
	s.spare.Store(&filers)
	return s.redeem(ctx, d.claim, "STREAMING UPDATE", func(t *table) ([]action, error) {
		return slices.Concat(d.definition.changesSince(d.base), t.moved(log, sp.To())), t.expect(log, sp.From())
	})
}

func (s *snapshot) expect(log string, from span.Position) error {
	if s.position(log) != from {
		return shard.ErrMoved
	}
	return nil
}

// redeem commits a claim's files together with the actions that build returns.
func (s *Store) redeem(ctx context.Context, c *claim, operation string, build func(*table) ([]action, error)) error {
	lost := false
	err := s.inTurn(ctx, func(t *table) error {
		return t.commit(ctx, operation, func() ([]action, error) {
			actions, err := build(t)
			if err == nil && !c.holds(t.snapshot) {
				err = errStale
			}
			// The version that we seemed to lose may have been our own, with its reply lost.
			lost = err != nil && !slices.ContainsFunc(c.adds, func(a *add) bool { return t.files[a.Path] != nil || t.tombstones[a.Path] != nil })
			return append(actions, c.actions()...), err
		})
	})
	if lost {
		c.withdraw(ctx)
	} else if err == nil {
		s.committed.Ring()
	}
	return err
}
