// Package postgres is the target that applies mutations to the tables of a PostgreSQL database.
// docs/postgres-target.md says what it promises.
//
// A span is one transaction. Its mutations are decoded into rows, which wait in a batch for each
// table for as long as that cannot change the outcome. A batch becomes statements, and those wait
// in a pipeline, so that a small span costs one round trip.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A Store is a shard.Store and a shard.Emptier.
type Store struct {
	url pg.URL
	// Set the Options before the first use.
	Options
	// Each holds one value, nil while it is not connected. Whoever has received it may use it.
	reader chan *pgconn.PgConn
	writer chan *writer
	// reconnect makes the next write use a new connection. After the reader has failed, the old one is likely dead too.
	reconnect atomic.Bool
	closed    atomic.Bool
}

// Options are what a target's config says.
type Options struct {
	// KeepDropped keeps the columns that the source drops, and SkipsIndexes does not follow its indexes.
	KeepDropped, SkipsIndexes bool
	Logger                    *slog.Logger
}

var errClosed = errors.New("the PostgreSQL target is closed")

// Open returns a store that connects on first use, and again after a failure.
func Open(url pg.URL) *Store {
	s := &Store{url: url, Options: Options{Logger: slog.Default()}, reader: make(chan *pgconn.PgConn, 1), writer: make(chan *writer, 1)}
	s.reader <- nil
	s.writer <- nil
	return s
}

// Close waits for calls that are under way. Views stay open.
func (s *Store) Close() error {
	s.closed.Store(true)
	closeConn(<-s.reader)
	s.reader <- nil
	(<-s.writer).close()
	s.writer <- nil
	return nil
}

// Position implements shard.Store.
func (s *Store) Position(ctx context.Context, log string) (pos span.Position, err error) {
	err = s.read(ctx, func(conn *pgconn.PgConn) (err error) {
		pos, err = readPosition(ctx, conn, log)
		return err
	})
	return pos, err
}

// Logs returns the names of the logs that have a position here.
func (s *Store) Logs(ctx context.Context) (logs []string, err error) {
	err = s.read(ctx, func(conn *pgconn.PgConn) error {
		if version, err := storedFormat(ctx, conn); version == "" {
			return err
		}
		logs, err = queryList(ctx, conn, "SELECT log FROM logplayer.positions WHERE position <> '' ORDER BY 1")
		return err
	})
	return logs, err
}

// read uses the connection that reads, in its turn.
func (s *Store) read(ctx context.Context, use func(*pgconn.PgConn) error) error {
	conn, err := take(ctx, s.reader)
	if err != nil {
		return err
	}
	defer func() { s.reader <- conn }()
	if s.closed.Load() {
		return errClosed
	}
	if conn == nil {
		conn, err = connect(ctx, s.url)
	} else {
		err = checkWritable(ctx, conn)
	}
	if err == nil {
		err = use(conn)
	}
	if err != nil {
		closeConn(conn)
		conn = nil
		s.reconnect.Store(true)
	}
	return pg.Plain(err)
}

// Apply implements shard.Store.
func (s *Store) Apply(ctx context.Context, log string, sp span.Span) error {
	if hasTooManyTables(sp) {
		return apply.ErrTooMuch
	}
	const maxEnums = 1600 // each try gives one its labels
	var err error
	for range maxEnums {
		err = s.write(ctx, log, func(t *transaction) error {
			t.advance(sp)
			return t.apply(sp)
		})
		labels, needsLabels := errors.AsType[*labelsAt](err)
		if !needsLabels {
			break
		}
		if hasSeveralEntries(sp) { // an earlier one may rename a label, or make the enum
			return apply.ErrTooMuch
		}
		if err := s.addLabels(ctx, log, labels); err != nil {
			return err
		}
	}
	return err
}

func hasSeveralEntries(sp span.Span) bool {
	entries := 0
	for range sp.Entries() {
		entries++
	}
	return entries > 1
}

func (s *Store) addLabels(ctx context.Context, log string, labels *labelsAt) error {
	return s.write(ctx, log, func(t *transaction) error { return t.addLabels(labels.missingLabels, labels.at) })
}

// Abilities implements shard.Able.
func (*Store) Abilities() span.Abilities {
	return span.Abilities{Merges: true, Migrates: true, MirrorsPostgres: true}
}

// Empty implements shard.Emptier.
func (s *Store) Empty(ctx context.Context, log string, move span.Span) error {
	return s.write(ctx, log, func(t *transaction) error { return t.empty(move) })
}

// Replace is a whole reseed in one transaction, so the old rows stay unless all the new ones go in. It makes
// the move, having emptied the database if it is told to, and applies the spans that fill gives it.
func (s *Store) Replace(ctx context.Context, log string, move span.Span, empty bool, fill func(apply func(span.Span) error) error) error {
	s.reconnect.Store(true) // a writer that remembers tables would call fill again after a rejection
	err := s.write(ctx, log, func(t *transaction) error {
		t.queue(nil, "SET LOCAL "+idleTimeoutParameter+" = '1h'", nil) // the source sets the pace
		if !empty {
			t.advance(move)
		} else if err := t.empty(move); err != nil {
			return err
		}
		return fill(func(sp span.Span) error {
			if err := t.apply(sp); err != nil {
				return err
			}
			t.flushAll()
			return t.send()
		})
	})
	if labels, needsLabels := errors.AsType[*labelsAt](err); needsLabels { // the reseed's next try then has them
		return cmp.Or(s.addLabels(ctx, log, labels), err)
	}
	return err
}

// write runs a transaction in its turn.
func (s *Store) write(ctx context.Context, log string, effects func(*transaction) error) error {
	w, err := take(ctx, s.writer)
	if err != nil {
		return err
	}
	defer func() { s.writer <- w }()
	if s.closed.Load() {
		return errClosed
	}
	if s.reconnect.Swap(false) || w == nil {
		w.close()
		w, err = newWriter(ctx, s.url, s.Options)
		if err != nil {
			return pg.Plain(err)
		}
	}
	err = w.commit(ctx, log, effects)
	if err == nil {
		err = w.buildOwedIndexes(ctx, log)
	}
	if !w.usable(err) {
		w.close()
		w = nil
	}
	return err
}

func take[T any](ctx context.Context, turn chan T) (value T, err error) {
	select {
	case value = <-turn:
		return value, nil
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}
