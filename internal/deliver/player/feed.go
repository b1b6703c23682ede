package player

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/logplayer/logplayer/health"
	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A feed delivers to one target during one run. It adds locking and waiting to the target's queue, which has neither.
type feed struct {
	name        string
	store       connector.Store
	selector    span.Selector
	counters    *counters
	run         *run
	id          int    // the fetcher's
	stopMonitor func() // ends the monitor and waits for it; under the player's feedsMu

	mu                      sync.Mutex
	hold, paused, reseeding bool
	repairs                 bool
	monitor                 *health.Monitor // nil while the feed is stopped
	retired                 bool            // it will not start again
	queue                   *targetqueue.Queue
	// The sender and recovery are woken separately, so that a live span wakes only the sender.
	sendable, recoverable notify.Bell
	moved                 notify.Cond // for wait
	report                health.Report
	// checked means that the queue's stored position passed the last check against the log.
	// current means that nothing has happened since to put it in doubt.
	checked, current bool
	throttled        bool // recovery is waiting for bandwidth
	idleRange        idleRange
	deferred         []span.Span
	logged           string // the state last written to the daemon's log
}

// newFeed returns a stopped feed that the fetcher knows.
func newFeed(r *run, m member) *feed {
	f := &feed{
		name: m.Name, store: m.Store, selector: m.Selector, counters: m.counters, run: r,
		sendable: notify.NewBell(), recoverable: notify.NewBell(),
	}
	f.mu.Lock() // the first push waits for the queue
	defer f.mu.Unlock()
	sizes := r.opts.Queue
	if isPaced(f.store) {
		sizes.Flights = 2 * apply.PacedSpans
	}
	f.id, sizes.Start = r.fetcher.Add(f.selector, f.push)
	f.queue = targetqueue.New(sizes)
	return f
}

func (f *feed) target() Target {
	f.mu.Lock()
	defer f.mu.Unlock()
	return Target{Name: f.name, Store: f.store, Selector: f.selector, Hold: f.hold, Repairs: f.repairs, Paused: f.paused, Reseeding: f.reseeding}
}

// configure applies a target's settings, and reports whether the feed had to be restarted for them.
func (f *feed) configure(t Target) (started bool) {
	f.mu.Lock()
	f.hold = t.Hold
	started = f.monitor == nil && !f.reseeding || f.paused != t.Paused || f.repairs != t.Repairs || f.reseeding != t.Reseeding
	f.mu.Unlock()
	if started {
		f.stop()
		f.start(t)
	}
	return started
}

func (f *feed) start(t Target) {
	f.change(func(*targetqueue.Queue) { f.paused, f.reseeding, f.repairs = t.Paused, t.Reseeding, t.Repairs })
	if t.Reseeding {
		f.forgetPosition()
		f.reported(health.Report{Try: 1})
		return
	}
	monitor := health.New(health.Options{Connect: f.connect, Report: f.reported})
	f.mu.Lock()
	f.monitor, f.report = monitor, health.Report{Err: errConnecting}
	f.moved.Broadcast()
	f.mu.Unlock()
	ctx, cancel := context.WithCancel(f.run.ctx)
	var wg sync.WaitGroup
	wg.Go(func() { monitor.Run(ctx) })
	f.stopMonitor = func() { cancel(); wg.Wait() }
}

func (f *feed) stop() {
	if f.stopMonitor != nil {
		f.stopMonitor()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.monitor, f.report = nil, health.Report{Err: errConnecting}
	f.moved.Broadcast()
}

func (f *feed) retire() {
	f.stop()
	f.run.fetcher.Remove(f.id)
	f.change(func(*targetqueue.Queue) { f.retired = true })
}

// forgetPosition makes the target's position unknown until it is read and checked again.
func (f *feed) forgetPosition() {
	f.change(func(*targetqueue.Queue) { f.checked, f.current = false, false })
}

// change runs a step of the queue and wakes whoever it may concern.
func (f *feed) change(step func(*targetqueue.Queue)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	step(f.queue)
	f.changed()
}

// changed wakes whoever waits for the queue. It needs mu.
func (f *feed) changed() {
	if f.queue.Ready() {
		f.sendable.Ring()
	}
	if _, missing := f.queue.Missing(); missing {
		f.recoverable.Ring()
	}
	f.moved.Broadcast()
}

// offer gives the queue a live span. It needs mu.
func (f *feed) offer(q *targetqueue.Queue, s span.Span) {
	f.idleRange.extend(s, q.Status().Stored.Index())
	q.Push(s)
	if q.Status().State == targetqueue.Normal {
		f.run.live.Store(s.To().Index())
	}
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
	if err := f.throttle(ctx, s.Size()); err != nil {
		return false, err
	}
	f.change(func(q *targetqueue.Queue) { q.PushRecovered(term, s) })
	err = f.await(ctx, f.recoverable, func() bool {
		missing, ok := f.queue.Missing()
		wanted = ok && missing.Term == term
		return !wanted || f.queue.WantsRecovered()
	})
	return wanted && err == nil, err
}

// throttle waits until recovery may send so many bytes.
func (f *feed) throttle(ctx context.Context, bytes int) (err error) {
	f.change(func(*targetqueue.Queue) { f.throttled = true })
	defer f.change(func(*targetqueue.Queue) { f.throttled = false })
	for ; bytes > 0 && err == nil; bytes -= burstBytes {
		err = f.run.bandwidth.WaitN(ctx, min(bytes, burstBytes))
	}
	return err
}

func (f *feed) stored() (pos span.Position, current bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.queue.Status().Stored, f.current
}

// reported records the outcome of the monitor's latest try.
func (f *feed) reported(report health.Report) {
	f.mu.Lock()
	if report.Err != nil && !errors.Is(report.Err, connector.ErrStandby) {
		f.counters.failed(report.Err, f.report.Err == nil || f.report.Try == 0)
	}
	f.report = report
	f.moved.Broadcast()
	f.mu.Unlock()
	f.logState()
}

// wait returns once the target has committed an index that the fetcher has dispatched.
func (f *feed) wait(ctx context.Context, index uint64) error {
	if stored, current := f.stored(); stored.Index() < index || !current {
		f.sendMarker()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	monitor, fresh := f.monitor, uint64(0)
	if monitor != nil {
		fresh = monitor.Nudge() // if the target has failed, the cause may be gone
	}
	reached := func() bool { return f.current && f.queue.Status().Stored.Index() >= index }
	halted := func() bool { return problem.IsHalt(f.report.Err) && f.report.Try >= fresh }
	replaced := func() bool { return f.monitor != monitor || f.retired }
	switch err := f.moved.Wait(ctx, &f.mu, func() bool { return reached() || halted() || replaced() }); {
	case err != nil || reached():
		return err
	case replaced():
		return errChanged
	}
	return fmt.Errorf("target %s halted: %w", f.name, f.report.Err)
}

func isPaced(store connector.Store) bool {
	_, ok := connector.Ability[connector.Pacer](store)
	return ok
}
