package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

// writerWait is how long a producer's call waits for an election that this daemon may win.
const writerWait = 15 * time.Second

// A Backend adapts a Log to backend.Backend. It takes part in the election of the log's writer for one daemon, and
// tracks the result.
type Backend struct {
	*Log
	name      string // the name that the log must have, or "" for any
	playsOnly bool

	writer        atomic.Pointer[writer.Writer] // nil while another daemon writes
	writerChanged notify.Bell

	mu      sync.Mutex
	changed notify.Cond
	why     error     // why this daemon is not the writer; nil while it is
	since   time.Time // when why last changed
	hostErr error
}

// NewBackend returns the log as a daemon's backend. A daemon with playsOnly only reads the log, and never takes part in
// the election.
func NewBackend(log *Log, name string, playsOnly bool) *Backend {
	return &Backend{Log: log, name: name, playsOnly: playsOnly, writerChanged: notify.NewBell(), why: ErrElecting, since: time.Now()}
}

func (b *Backend) Run(ctx context.Context, host backend.Host) {
	if b.playsOnly {
		return
	}
	var telling sync.WaitGroup
	defer telling.Wait()
	telling.Go(func() { b.notifyHost(ctx, host) })
	b.Campaign(ctx, candidate{b, host})
}

// notifyHost tells the host of each change of writer. It has its own goroutine, so that appends never wait for an
// operator's action or for sources to start.
func (b *Backend) notifyHost(ctx context.Context, host backend.Host) {
	for b.writerChanged.Wait(ctx) == nil {
		err := host.WriterChanged(ctx)
		if err != nil {
			b.Logger.Error("cannot make the tables or start the sources", "error", err)
		}
		b.mu.Lock()
		b.hostErr = err
		b.mu.Unlock()
	}
}

func (b *Backend) CurrentWriter() *writer.Writer { return b.writer.Load() }

func (b *Backend) AwaitWriter(ctx context.Context) (*writer.Writer, error) {
	if b.playsOnly {
		return nil, rpc.Standby(errors.New("it only plays the log, with log.writer set to false"))
	}
	ctx, cancel := context.WithTimeout(ctx, writerWait)
	defer cancel()
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.changed.Wait(ctx, &b.mu, func() bool { return !errors.Is(b.why, ErrElecting) }) // after a timeout, why still has the reason
	if b.why != nil {
		return nil, rpc.Standby(b.why)
	}
	return b.writer.Load(), nil
}

func (b *Backend) Role() string {
	switch {
	case b.playsOnly:
		return backend.Player
	case b.writer.Load() == nil:
		return backend.Standby
	}
	return backend.Writer
}

// Failure returns what keeps this daemon from doing its part. Losing the election is not a failure, and neither is an
// election that has only just begun.
func (b *Backend) Failure() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	choosing := errors.Is(b.why, ErrElecting) && time.Since(b.since) < 2*writerWait
	if b.playsOnly || b.why == nil || errors.Is(b.why, ErrStandby) || choosing {
		return b.hostErr
	}
	return fmt.Errorf("cannot write the log: %w", b.why)
}

func (b *Backend) NoWriter(ctx context.Context, request error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	standby := problem.Errorf("%w, and this daemon is a %s", request, b.Role())
	if addr := b.WriterAddress(ctx); addr != "" {
		return standby.Fix("Ask the writer, with --addr %s", words.Arg(addr))
	}
	return standby.Fix("Ask the daemon whose status calls it the writer")
}

// setReason records why this daemon is not the writer, or nil if it is. It reports whether the reason has changed.
func (b *Backend) setReason(why error) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed := fmt.Sprint(b.why) != fmt.Sprint(why)
	b.why = why
	if changed {
		b.since = time.Now()
	}
	b.changed.Broadcast()
	return changed
}

// A candidate implements Candidate for a running Backend and its host.
type candidate struct {
	*Backend
	backend.Host
}

func (c candidate) NotLeading(why error) {
	switch {
	case !c.setReason(why), errors.Is(why, ErrElecting):
	case errors.Is(why, ErrStandby):
		c.Logger.Info("standing by, while another daemon writes the log")
	default:
		c.Logger.Warn("cannot write the log", "error", why)
	}
}

func (c candidate) Lead(ctx context.Context, term *Term) error {
	w, err := writer.OpenTerm(c.name, term)
	if err == nil {
		err = c.Prepare(w)
	}
	if err == nil {
		err = term.Claim(ctx)
	}
	if status.Code(err) == codes.FailedPrecondition {
		return fmt.Errorf("%w: %w", ErrConfigMismatch, err)
	} else if err != nil {
		return err
	}
	defer func() {
		c.setReason(ErrElecting)
		c.writer.Store(nil)
		c.writerChanged.Ring()
		w.EndStreams(rpc.Standby(errors.New("its term has ended")))
		c.Logger.Info("no longer the log's writer")
	}()
	c.writer.Store(w)
	c.writerChanged.Ring()
	c.setReason(nil)
	c.Logger.Info("became the log's writer", "index", term.Info().End.Index())
	for {
		if err := retry.Sleep(ctx, time.Minute, nil); err != nil {
			return err
		}
		if err := w.Maintain(); err != nil {
			return err
		}
	}
}
