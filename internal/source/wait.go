package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/writer"
)

// Wait returns once every table is copied and repaired, and the log has all that has committed by now. It fails
// if the source is tried afresh and halts, or if a table is refused, diverged or incomplete.
func (r *Runner) Wait(ctx context.Context) error {
	broken, err := r.settle(ctx)
	return cmp.Or(err, broken)
}

// settle is Wait, and returns a broken table apart from other errors.
func (r *Runner) settle(ctx context.Context) (broken, err error) {
	for {
		if err := r.catchUp(ctx); err != nil {
			return nil, err
		}
		// A migration may send no rows, so only a survey that begins now has seen all that came before.
		var begun uint64
		r.update(func(s *status) { begun = s.surveysBegun })
		r.wake.Ring()
		var pending bool
		var try, edits uint64
		err := r.await(ctx, func(s *status) bool {
			if s.surveys && s.surveysEnded <= begun {
				return false
			}
			pending, broken = r.anyPending() || s.failure != nil, r.brokenTable()
			try, edits = s.tries, r.edits.Load()
			return true
		})
		if err == nil && !pending {
			// The states may be ahead of what is durable. A fence does not show that, since an idle database's stays where it is.
			err = r.await(ctx, func(s *status) bool {
				pending = s.failure != nil || s.tries != try
				return pending || s.durableEdits >= edits
			})
		}
		if err != nil {
			return nil, err
		}
		if !pending {
			return broken, r.catchUp(ctx)
		}
	}
}

// brokenTable returns the problem of the first table that targets do not have as it is. It needs mu.
func (r *Runner) brokenTable() error {
	for _, t := range r.tables() {
		if shown := r.tableStatus(t); IsBroken(shown) {
			return Broken(r.Name, shown)
		}
	}
	return nil
}

// catchUp returns once no table is still to be copied, and the log has all that has committed by now.
func (r *Runner) catchUp(ctx context.Context) error {
	settled := func(s *status) bool { return s.failure == nil && !s.isStarting && !r.anyPending() }
	r.wake.Ring()
	for backoff := (retry.Backoff{}); ; {
		if err := r.await(ctx, settled); err != nil {
			return err
		}
		source, err := r.atCheckpoint()
		var fence connector.Offset
		if err == nil {
			fence, err = source.Fence(ctx)
		}
		if err == nil {
			return r.reach(ctx, fence)
		}
		if problem.IsHalt(err) {
			return fmt.Errorf("source %s: %w", r.Name, err)
		}
		if err := retry.Sleep(ctx, backoff.Next(), nil); err != nil {
			return err
		}
	}
}

// atCheckpoint returns the source that tells offsets as the log has them.
func (r *Runner) atCheckpoint() (connector.Source, error) {
	rebased, ok := r.Source.(connector.Rebased)
	if !ok {
		return r.Source, nil
	}
	stored, err := r.log.Producer(writer.SourcePrefix + r.Name)
	if err != nil {
		return nil, err
	}
	return rebased.At(stored.Checkpoint)
}

// await waits for a condition on the status, or for a fresh try to end in a halt.
func (r *Runner) await(ctx context.Context, ready func(*status) bool) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.status
	fresh := s.tries
	if s.failedTry == fresh || problem.IsHalt(s.failure) { // a try that is under way may have begun before the cause was fixed
		fresh++
		r.wake.Ring()
	}
	ended := r.changed.Wait(ctx, &r.mu, func() bool {
		switch {
		case s.closed:
			err = ErrClosed
		case problem.IsHalt(s.failure) && s.failedTry >= fresh:
			err = fmt.Errorf("source %s halted: %w", r.Name, s.failure)
		}
		return err != nil || ready(s)
	})
	return errors.Join(err, ended)
}

// reach returns once the log durably has all that commits before an offset.
func (r *Runner) reach(ctx context.Context, offset connector.Offset) error {
	group, ctx := errgroup.WithContext(ctx)
	reached := false
	group.Go(func() error {
		err := r.progress.reach(ctx, offset, r.hurry)
		r.update(func(*status) { reached = err == nil })
		return err
	})
	group.Go(func() error { return r.await(ctx, func(*status) bool { return reached }) })
	return group.Wait()
}

// awaitConnection returns once a source that has just started has found out whether it can go on.
func (r *Runner) awaitConnection(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed.Wait(ctx, &r.mu, func() bool { return r.status.closed || !errors.Is(r.status.failure, errConnecting) })
}
