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
	"maps"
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
	// table works as a lock that can be waited for with a context: whoever receives the table may use it,
	// and must send it back.
	table        chan *table
	spare        atomic.Pointer[[]*fileWriter]  // the last span's writers, whose memory is reused
	lastMismatch atomic.Pointer[schemaMismatch] // set if the last span was rejected for its columns
	unfinished   atomic.Pointer[rewrite]        // that of the last try, if it failed
	committed    notify.Bell

	lifetime   context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup
}

var (
	errClosed = errors.New("the Delta target is closed")
	errStale  = errors.New("the table has changed under the files")
)

// Open returns a store for the table in a bucket. It reads nothing yet. If there is no table, the first commit
// creates it.
func Open(files bucket.Bucket, logger *slog.Logger) *Store {
	s := &Store{table: make(chan *table, 1), committed: notify.NewBell()}
	s.table <- &table{bucket: files}
	s.lifetime, s.stop = context.WithCancelCause(context.Background())
	s.background.Go(func() { s.maintain(files, logger) })
	return s
}

// Close ends the background work, and waits for a commit that is under way.
func (s *Store) Close() error {
	s.stop(errClosed)
	s.table <- <-s.table
	s.background.Wait()
	return nil
}

func (s *Store) acquire(ctx context.Context) (*table, error) {
	select {
	case t := <-s.table:
		if err := context.Cause(s.lifetime); err != nil {
			s.table <- t
			return nil, err
		}
		return t, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *Store) withTable(ctx context.Context, f func(*table) error) error {
	t, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer func() { s.table <- t }()
	return f(t)
}

// Position implements shard.Store. The read continues after ctx ends, so that a table which takes longer to open
// than one probe waits is ready for a later probe.
func (s *Store) Position(ctx context.Context, log string) (span.Position, error) {
	t, err := s.acquire(ctx)
	if err != nil {
		return span.Position{}, err
	}
	var pos span.Position
	done := make(chan error, 1)
	go func() { // Close waits for this goroutine, because it holds the table
		err := t.refresh(s.lifetime)
		if err == nil {
			pos = t.position(log)
		}
		s.table <- t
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
func (s *Store) Apply(ctx context.Context, log string, sp span.Span) error {
	for mayRetype := false; ; {
		err := s.tryApply(ctx, log, sp, mayRetype)
		if !mayRetype && isRetypable(err) {
			mayRetype = true
		} else if !errors.Is(err, errStale) {
			return err
		}
	}
}

func (s *Store) tryApply(ctx context.Context, log string, sp span.Span, mayRetype bool) (err error) {
	var pending pendingCommit
	defer func() {
		if err != nil && pending.rewrite != nil {
			s.unfinished.Store(pending.rewrite)
		}
	}()
	err = s.withTable(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		pending.stagedFiles, pending.definition = t.beginStaging(fencePrefix+log), t.definition
		if mayRetype {
			pending.rewrite = t.beginRewrite(fencePrefix+log, s.unfinished.Swap(nil))
		}
		return t.checkPosition(log, sp.From())
	})
	if err != nil {
		return err
	}
	if pending.definition == nil {
		pending.definition = newDefinition()
	}
	spare := cmp.Or(s.spare.Swap(nil), new([]*fileWriter))
	writers, err := pending.writeFiles(ctx, log, sp, *spare)
	cause, _ := errors.AsType[*schemaMismatch](err)
	s.lastMismatch.Store(cause)
	if err != nil {
		pending.discard(ctx)
		return err
	}
	s.spare.Store(&writers)
	return s.commitStaged(ctx, pending.stagedFiles, "STREAMING UPDATE", func(t *table) ([]action, error) {
		actions := slices.Concat(pending.definition.changesSince(pending.base), t.positionActions(log, sp.To()))
		err := t.checkPosition(log, sp.From())
		if err != nil || pending.rewrite == nil || !pending.canCommit(t.snapshot) {
			return actions, err
		}
		replacements, err := pending.rewrite.actions(ctx, slices.Collect(maps.Values(t.files)))
		if _, refused := errors.AsType[refusal](err); refused { // for a file that has just come; the next try rejects the span
			err = errStale
		}
		return append(actions, replacements...), err
	})
}

func (s *snapshot) checkPosition(log string, from span.Position) error {
	if s.position(log) != from {
		return shard.ErrMoved
	}
	return nil
}

// commitStaged commits staged files together with the actions that build returns. It deletes the files if they can
// no longer be committed.
func (s *Store) commitStaged(ctx context.Context, staged *stagedFiles, operation string, build func(*table) ([]action, error)) error {
	lost := false
	err := s.withTable(ctx, func(t *table) error {
		return t.commit(ctx, operation, func() ([]action, error) {
			actions, err := build(t)
			if err == nil && !staged.canCommit(t.snapshot) {
				err = errStale
			}
			// The commit that seemed to win the race may have been our own, if its reply was lost. Then the files must stay.
			inTable := func(a *add) bool { return t.files[a.Path] != nil || t.tombstones[a.Path] != nil }
			lost = err != nil && !slices.ContainsFunc(staged.adds, inTable)
			return append(actions, staged.actions()...), err
		})
	})
	if lost {
		staged.discard(ctx)
	} else if err == nil {
		s.committed.Ring()
	}
	return err
}
