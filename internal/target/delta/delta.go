// Package delta is the target that writes to Delta tables. A table holds either every mutation as a row, or the present
// rows of one table of the log, and a Lake has one for each of the log's. docs/delta.md and docs/lake.md say what they promise.
//
// A span becomes Parquet files and then one commit, which has the position in txn actions and is
// written only if its version is free. In the background, the store compacts files, writes
// checkpoints and deletes what is no longer needed.
package delta

import (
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
	Options
	files bucket.Bucket
	// table works as a lock that can be waited for with a context: whoever receives the table may use it,
	// and must send it back.
	table chan *table
	// turn works likewise. In a table of present rows, it is held from reading the files until the commit that changes them.
	turn         chan *knownFiles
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
func Open(files bucket.Bucket, o Options, logger *slog.Logger) *Store {
	s := &Store{Options: o.withShared(), files: files, table: make(chan *table, 1), turn: make(chan *knownFiles, 1), committed: notify.NewBell()}
	s.turn <- newKnownFiles()
	s.table <- &table{bucket: files}
	s.lifetime, s.stop = context.WithCancelCause(context.Background())
	s.background.Go(func() { s.maintain(logger) })
	return s
}

// Close ends the background work, and waits for a commit that is under way.
func (s *Store) Close() error {
	s.stop(errClosed)
	s.table <- <-s.table
	s.background.Wait()
	known := <-s.turn
	known.keepOnly()
	s.turn <- known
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

// Abilities implements shard.Able.
func (o Options) Abilities() span.Abilities { return span.Abilities{Migrates: o.Latest} }

// Apply implements shard.Store.
func (s *Store) Apply(ctx context.Context, log string, sp span.Span) error {
	for {
		end, err := s.prepare(ctx, log, sp)
		if err == nil {
			err = end(true)
		}
		if !errors.Is(err, errStale) {
			return err
		}
	}
}

// An ending commits a span whose files are written, or gives it up. It must be called once.
type ending func(commit bool) error

// prepare does all the work of a span but its commit. If the span is to be rejected, that happens here.
func (s *Store) prepare(ctx context.Context, log string, sp span.Span) (ending, error) {
	if s.Latest {
		return s.prepareLatest(ctx, log, sp)
	}
	end, err := s.prepareChanges(ctx, log, sp, false)
	if isRetypable(err) {
		return s.prepareChanges(ctx, log, sp, true)
	}
	return end, err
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
			lost = err != nil && !slices.ContainsFunc(staged.adds, t.knows)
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
