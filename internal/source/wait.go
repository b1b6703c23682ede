package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/retry"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// fencePrefix is that of the empty message which marks a moment in the WAL.
const fencePrefix = "logplayer.fence"

// Wait returns once every table is copied, and the log has all that has committed by now. It fails
// if the source is tried afresh and halts, or if a table is refused, diverged or incomplete.
func (s *Source) Wait(ctx context.Context) error {
	for {
		if err := s.catchUp(ctx); err != nil {
			return err
		}
		// A migration may send no rows, so only a survey that begins now has seen all that came before.
		var wanted uint64
		var pending bool
		var broken error
		s.post(func(b *board) { wanted = b.surveysBegun + 1 })
		s.retry.Ring()
		err := s.await(ctx, func(b *board) bool {
			if b.surveyed < wanted {
				return false
			}
			pending, broken = s.anyPending(), s.brokenTable()
			return true
		})
		if err != nil || !pending {
			return cmp.Or(err, broken)
		}
	}
}

// brokenTable returns the problem of the first table that targets do not have as it is. It needs mu.
func (s *Source) brokenTable() error {
	for i := range s.Tables {
		if t := s.tableStatus(i); IsBroken(t) {
			return Broken(s.Name, t)
		}
	}
	return nil
}

// IsBroken reports whether a table will not be right in its targets until somebody acts.
func IsBroken(t *pb.TableStatus) bool {
	return t.GetState() == Refused || t.GetState() == Diverged || t.GetState() == Incomplete
}

// Broken returns the error of a check that has met such a table.
func Broken(source string, t *pb.TableStatus) error {
	return fmt.Errorf("table %s of source %s is %s: %s", t.GetName(), source, t.GetState(), t.GetError())
}

// catchUp returns once no table is still to be copied, and the log has all that has committed by now.
func (s *Source) catchUp(ctx context.Context) error {
	settled := func(b *board) bool { return b.failure == nil && !s.anyPending() }
	if err := s.await(ctx, settled); err != nil {
		return err
	}
	for backoff := (retry.Backoff{}); ; {
		lsn, err := s.fence(ctx)
		if err == nil {
			return s.reach(ctx, lsn)
		} else if pg.Code(err) == insufficientPrivilege {
			return fmt.Errorf("source %s: %w", s.Name, pg.Plain(err))
		}
		if err := errors.Join(retry.Sleep(ctx, backoff.Next(), nil), s.await(ctx, settled)); err != nil {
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

// await waits for a condition on the board, or for a fresh try to end in a halt.
func (s *Source) await(ctx context.Context, ready func(*board) bool) (err error) {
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
			ok = ready(b)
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
	group.Go(func() error { return s.await(ctx, func(*board) bool { return reached }) })
	return group.Wait()
}

// awaitConnection returns once a source that has just started has found out whether it can go on.
func (s *Source) awaitConnection(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed.Wait(ctx, &s.mu, func() bool { return s.board.closed || !errors.Is(s.board.failure, errConnecting) })
}
