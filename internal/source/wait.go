package source

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/wal"
)

// fencePrefix is that of the empty message which marks a moment in the WAL.
const fencePrefix = "logplayer.fence"

// Wait returns once every table is copied, and the log has all that has committed by now. It fails
// if the source is tried afresh and halts, or a table is refused.
func (s *Source) Wait(ctx context.Context) error {
	if err := s.await(ctx, s.settled()); err != nil {
		return err
	}
	for backoff := (retry.Backoff{}); ; {
		lsn, err := s.fence(ctx)
		if err == nil {
			return s.reach(ctx, lsn)
		} else if pg.Code(err) == insufficientPrivilege {
			return fmt.Errorf("source %s: %w", s.Name, pg.Plain(err))
		}
		if err := errors.Join(retry.Sleep(ctx, backoff.Next(), nil), s.await(ctx, s.settled())); err != nil {
			return err
		}
	}
}

// fence writes to the WAL, since only a commit of its own is sure to come after the asynchronous
// commits before it, and to be flushed.
func (s *Source) fence(ctx context.Context) (LSN, error) {
	c, err := connect(ctx, s.URL)
	if err != nil {
		return 0, err
	}
	defer c.close()
	if err := c.exec(ctx, "SET synchronous_commit = local"); err != nil {
		return 0, err
	}
	return c.lsn(ctx, fmt.Sprintf("pg_logical_emit_message(true, '%s', '')", fencePrefix))
}

// settled returns a condition that holds once no table is still to be copied.
func (s *Source) settled() func(*board) (bool, error) {
	s.mu.Lock()
	fresh := s.board.surveys + 2 // one may be under way
	s.mu.Unlock()
	return func(b *board) (bool, error) {
		pages := s.book.read().Tables
		for _, t := range s.Tables {
			name := t.Name.String()
			if p, copied := pages[name]; copied && p.Placement == t.Placement {
				continue
			}
			if n := b.notes[name]; n.refused && b.surveys >= fresh {
				return false, fmt.Errorf("table %s of source %s is refused: %w", name, s.Name, n.problem)
			} else if n.refused {
				s.retry.Ring()
			}
			return false, nil
		}
		return b.failure == nil, nil
	}
}

// await waits for a condition on the board, or for a fresh try to end in a halt.
func (s *Source) await(ctx context.Context, ready func(*board) (bool, error)) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh := s.board.tries
	if s.board.failedTry == fresh {
		fresh++
		s.retry.Ring()
	}
	ended := s.changed.Wait(ctx, &s.mu, func() (ok bool) {
		if b := &s.board; b.closed {
			err = ErrClosed
		} else if isHalt(b.failure) && b.failedTry >= fresh {
			err = fmt.Errorf("source %s halted: %w", s.Name, b.failure)
		} else {
			ok, err = ready(b)
		}
		return ok || err != nil
	})
	return errors.Join(err, ended)
}

// reach returns once the log has all that commits before an LSN.
func (s *Source) reach(ctx context.Context, lsn LSN) error {
	group, ctx := errgroup.WithContext(ctx)
	reached := false
	group.Go(func() error {
		err := s.progress.reach(ctx, lsn, s.hurry)
		s.post(func(*board) { reached = err == nil })
		return err
	})
	group.Go(func() error { return s.await(ctx, func(*board) (bool, error) { return reached, nil }) })
	return group.Wait()
}

// Usable tells why there is no point in waiting for the source.
func (s *Source) Usable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.board.failure; f != nil && !errors.Is(f, errConnecting) && !errors.Is(f, wal.ErrFull) {
		return fmt.Errorf("source %s is %s: %w", s.Name, s.state(), s.board.failure)
	}
	return nil
}
