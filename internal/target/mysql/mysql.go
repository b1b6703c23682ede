// Package mysql is the target that applies mutations to the tables of a MySQL or MariaDB database.
// docs/mysql-target.md says what it promises.
//
// A span is one InnoDB transaction, in which each table's changes are gathered by key and become a few large
// statements. DDL commits by itself, so an entry that needs any is applied in steps. Each step is safe to repeat, and
// the number of the next is stored beside the position.
package mysql

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A Store is a shard.Store and a shard.Emptier.
type Store struct {
	url mysql.URL
	// Each holds one session, or nil while it is not connected. Whoever has received it may use it.
	reader, writer chan *session
	// reconnect makes the next write use a new connection. After the reader has failed, the old one is likely dead too.
	reconnect atomic.Bool
	closed    atomic.Bool
}

// Open returns a store that connects on first use, and again after a failure.
func Open(url mysql.URL) *Store {
	s := &Store{url: url, reader: make(chan *session, 1), writer: make(chan *session, 1)}
	s.reader <- nil
	s.writer <- nil
	return s
}

// Close waits for calls that are under way. Views stay open.
func (s *Store) Close() error {
	s.closed.Store(true)
	for _, turn := range []chan *session{s.reader, s.writer} {
		(<-turn).close()
		turn <- nil
	}
	return nil
}

// Abilities implements shard.Able.
func (*Store) Abilities() span.Abilities { return span.Abilities{Merges: true, Migrates: true} }

// Position implements shard.Store.
func (s *Store) Position(ctx context.Context, log string) (pos span.Position, err error) {
	err = s.read(ctx, func(c *session) error {
		at, err := c.readProgress(log)
		pos = at.position
		return err
	})
	return pos, err
}

// Logs implements connector.LogLister.
func (s *Store) Logs(ctx context.Context) (logs []string, err error) {
	err = s.read(ctx, func(c *session) (err error) {
		logs, err = c.listOwn("SELECT log FROM " + c.qualified(positionsTable) + " WHERE position <> '' ORDER BY 1")
		return err
	})
	return logs, err
}

// Apply implements shard.Store.
func (s *Store) Apply(ctx context.Context, log string, sp span.Span) error {
	entries, hasDDL := countEntries(sp)
	if hasDDL && entries > 1 {
		return apply.ErrTooMuch
	}
	return s.write(ctx, log, sp, func(w *writer) error {
		if hasDDL {
			return w.applyInSteps(sp)
		}
		if err := w.writeRows(mutationsOf(sp)); err != nil {
			return err
		}
		return w.commit(w.at.after(sp, entries))
	})
}

// Empty implements shard.Emptier.
func (s *Store) Empty(ctx context.Context, log string, move span.Span) error {
	return s.write(ctx, log, move, func(w *writer) error { return w.empty(move.To()) })
}

func (s *Store) read(ctx context.Context, use func(*session) error) error {
	err := s.inTurn(ctx, s.reader, false, use)
	if err != nil {
		s.reconnect.Store(true)
	}
	return err
}

// write runs effects under the database's lock, if the log is where a span begins.
func (s *Store) write(ctx context.Context, log string, sp span.Span, effects func(*writer) error) error {
	return s.inTurn(ctx, s.writer, s.reconnect.Swap(false), func(c *session) (err error) {
		w := &writer{session: c, log: log}
		w.at, err = c.beginWriting(log)
		if err != nil {
			return err
		}
		if w.at.position != sp.From() {
			return shard.ErrMoved
		}
		if err := effects(w); err != nil {
			return err
		}
		return c.exec(c.unlockSQL())
	})
}

// inTurn closes the session after any error. That rolls back, frees the lock, and forgets what was known of the tables.
func (s *Store) inTurn(ctx context.Context, turn chan *session, reconnect bool, use func(*session) error) (err error) {
	var c *session
	select {
	case c = <-turn:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { turn <- c }()
	if s.closed.Load() {
		return errors.New("the MySQL target is closed")
	}
	if c == nil || reconnect {
		c.close()
		c, err = connect(ctx, s.url)
		if err != nil {
			return err
		}
	}
	c.ctx = ctx
	if err = use(c); err != nil {
		c.close()
		c = nil
	}
	return err
}
