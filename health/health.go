// Package health keeps one target connected: it connects, probes, suspends the target when it
// fails and resumes it when it is back.
package health

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/retry"
)

const (
	// A connection is probed after a whole period without progress. So one that is half open is
	// suspended within two periods and baseTimeout.
	period      = 2 * time.Second
	baseTimeout = 5 * time.Second
	maxTimeout  = 5 * time.Minute
	// A store that answers probes may take this many times the probe timeout over one commit.
	commitFactor = 6
)

// A Connection is a target whose position has been read and checked.
type Connection interface {
	// Deliver delivers until something fails. It calls progressed whenever the position moves.
	Deliver(ctx context.Context, progressed func()) error
	// Probe reads the position from the store, and reports whether it has moved.
	Probe(ctx context.Context) (moved bool, err error)
	// Pending reports whether the target lacks anything.
	Pending() bool
	// Close is given the reason. No other method is running by then.
	Close(cause error)
}

// A Report is the outcome of a try.
type Report struct {
	// Err is nil if the target is healthy. The target is halted if problem.IsHalt says so.
	Err error
	// Try counts the monitor's tries, from 1.
	Try uint64
}

// Options configure a Monitor.
type Options struct {
	// Connect makes a connection. The context covers only the connecting.
	Connect func(ctx context.Context) (Connection, error)
	// Report is called when the target becomes healthy, and after each failed try. Calls do not overlap.
	Report func(Report)
}

// A Monitor keeps one target connected.
type Monitor struct {
	opts  Options
	nudge notify.Bell
	loop  retry.Loop

	// probeTimeout is how long the store may leave a probe unanswered while it commits. It doubles
	// each time that it runs out, so a store that is slow and not stuck gets through in the end.
	probeTimeout time.Duration
	// failedAfterConnecting means that the last try failed after connecting, so a new connection alone does not show that the target works.
	failedAfterConnecting bool
}

// New returns a Monitor.
func New(opts Options) *Monitor {
	nudge := notify.NewBell()
	return &Monitor{opts: opts, nudge: nudge, loop: retry.Loop{HaltWait: period, Wake: nudge}, probeTimeout: baseTimeout}
}

// Nudge cuts short the wait before the next try, and returns that try's number.
func (m *Monitor) Nudge() (try uint64) {
	defer m.nudge.Ring()
	return m.loop.Tries() + 1
}

// Run tries for ever, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	m.loop.Run(ctx, func(ctx context.Context, worked func()) error {
		return m.try(ctx, sync.OnceFunc(func() {
			worked()
			m.opts.Report(Report{Try: m.loop.Tries()})
		}))
	}, func(err error) { m.opts.Report(Report{Err: err, Try: m.loop.Tries()}) })
}

// try makes one connection and returns why it ended.
func (m *Monitor) try(ctx context.Context, healthy func()) error {
	conn, err := within(ctx, baseTimeout, m.opts.Connect)
	if err != nil {
		m.failedAfterConnecting = false
		return err
	}
	if !m.failedAfterConnecting || !conn.Pending() {
		healthy()
	}
	m.failedAfterConnecting = true

	var progress atomic.Bool
	progressed := func() {
		progress.Store(true)
		healthy()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return conn.Deliver(ctx, progressed) })
	group.Go(func() error { return m.watch(ctx, conn, &progress, healthy) })
	err = group.Wait()
	conn.Close(err)
	return err
}

// watch returns when the store behind a connection no longer works.
func (m *Monitor) watch(ctx context.Context, conn Connection, progress *atomic.Bool, healthy func()) error {
	waiting := time.Now() // since when the store has owed an answer
	// The first wait is random, so that many targets are not probed at one instant.
	for wait := rand.N(period); ; wait = period {
		if err := retry.Sleep(ctx, wait, nil); err != nil {
			return err
		}
		pending := conn.Pending()
		moved := progress.Swap(false)
		if !moved {
			var err error
			moved, err = m.probe(ctx, conn, pending)
			if errors.Is(err, errNoAnswer) && progress.Swap(false) {
				moved, err = true, nil // the probe only waited behind commits
			}
			if err != nil {
				return m.extendTimeout(err, pending)
			}
		}
		switch waited := time.Since(waiting); {
		case moved || !pending:
			if moved && waited < baseTimeout {
				m.probeTimeout = baseTimeout
			}
			waiting = time.Now()
			healthy()
		case waited > commitFactor*m.probeTimeout:
			return m.extendTimeout(fmt.Errorf("%w to a delivery in %v", errNoAnswer, commitFactor*m.probeTimeout), true)
		}
	}
}

func (m *Monitor) probe(ctx context.Context, conn Connection, pending bool) (bool, error) {
	if pending {
		return within(ctx, m.probeTimeout, conn.Probe)
	}
	return within(ctx, baseTimeout, conn.Probe)
}

func (m *Monitor) extendTimeout(err error, pending bool) error {
	if pending && errors.Is(err, errNoAnswer) {
		m.probeTimeout = min(2*m.probeTimeout, maxTimeout)
	}
	return err
}

var errNoAnswer = errors.New("no answer")

// within uses a timer and not a deadline, which gRPC would pass on, so that either end might be
// the first to report it.
func within[T any](ctx context.Context, limit time.Duration, f func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(limit, func() { cancel(fmt.Errorf("%w in %v", errNoAnswer, limit)) })
	defer timer.Stop()
	result, err := f(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}
