package player

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/logplayer/logplayer/health"
	"github.com/logplayer/logplayer/internal/notify"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A feed is one target within one run: its queue, with a lock and waits around it.
type feed struct {
	Target
	run     *run
	place   int // among the run's feeds
	monitor *health.Monitor

	mu    sync.Mutex
	queue *targetqueue.Queue
	// The sender and recovery have a bell each, so that a live span wakes the sender alone.
	sendable, recoverable notify.Bell
	moved                 notify.Cond // for wait
	report                health.Report
	// checked means that the queue's stored position passed the last check against the log.
	// current means that nothing has happened since to put it in doubt.
	checked, current bool
	logged           string // the state last written to the daemon's log
}

func newFeed(r *run, place int, t Target, sizes targetqueue.Options) *feed {
	f := &feed{
		Target: t, run: r, place: place, queue: targetqueue.New(sizes),
		sendable: notify.NewBell(), recoverable: notify.NewBell(), report: health.Report{Err: errConnecting},
	}
	f.monitor = health.New(health.Options{Connect: f.connect, Report: f.reported})
	return f
}

// change runs a step of the queue and wakes whoever it may concern.
func (f *feed) change(step func(*targetqueue.Queue)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	step(f.queue)
	f.changed()
}

// changed needs mu.
func (f *feed) changed() {
	if f.queue.Ready() {
		f.sendable.Ring()
	}
	if _, missing := f.queue.Missing(); missing {
		f.recoverable.Ring()
	}
	f.moved.Broadcast()
}

func (f *feed) push(s span.Span) {
	f.change(func(q *targetqueue.Queue) {
		if q.Push(s); q.Status().State == targetqueue.Normal {
			f.run.live.Store(s.To().Index())
		}
	})
}

// await waits on a bell until ready, which runs under mu, returns true.
func (f *feed) await(ctx context.Context, bell notify.Bell, ready func() bool) error {
	for {
		f.mu.Lock()
		ok := ready()
		f.mu.Unlock()
		if ok {
			return nil
		}
		if err := bell.Wait(ctx); err != nil {
			return err
		}
	}
}

// Missing implements recovery.Queue.
func (f *feed) Missing(ctx context.Context) (missing targetqueue.Range, err error) {
	err = f.await(ctx, f.recoverable, func() (ok bool) {
		missing, ok = f.queue.Missing()
		return ok
	})
	return missing, err
}

// Push implements recovery.Queue.
func (f *feed) Push(ctx context.Context, term uint64, s span.Span) (wanted bool, err error) {
	f.change(func(q *targetqueue.Queue) { q.PushRecovered(term, s) })
	err = f.await(ctx, f.recoverable, func() bool {
		missing, ok := f.queue.Missing()
		wanted = ok && missing.Term == term
		return !wanted || f.queue.Hungry()
	})
	return wanted && err == nil, err
}

func (f *feed) stored() (pos span.Position, current bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.queue.Status().Stored, f.current
}

// reported takes the outcome of a try, and logs it if it is news.
func (f *feed) reported(report health.Report) {
	f.mu.Lock()
	f.report = report
	f.moved.Broadcast()
	level, news, details := slog.LevelInfo, "connected", []any{"target", f.Name, "index", f.queue.Status().Stored.Index()}
	if report.Err != nil {
		level, news, details = slog.LevelWarn, f.state(), []any{"target", f.Name, "error", report.Err}
	}
	repeated := news == f.logged
	f.logged = news
	f.mu.Unlock()
	if !repeated {
		f.run.opts.Logger.Log(f.run.ctx, level, "target "+news, details...)
	}
}

// wait returns once the target has committed an index that the fetcher has dispatched.
func (f *feed) wait(ctx context.Context, index uint64) error {
	fresh := f.monitor.Nudge() // if the target has failed, the cause may be gone
	if stored, _ := f.stored(); stored.Index() < index {
		f.run.fetcher.Mark(f.place)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	reached := func() bool { return f.current && f.queue.Status().Stored.Index() >= index }
	halted := func() bool { return errors.Is(f.report.Err, health.ErrHalt) && f.report.Try >= fresh }
	if err := f.moved.Wait(ctx, &f.mu, func() bool { return reached() || halted() }); err != nil || reached() {
		return err
	}
	return fmt.Errorf("target %s halted: %w", f.Name, f.report.Err)
}
