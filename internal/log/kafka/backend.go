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

// writerWait is how long a producer's call waits for a daemon that may be about to write.
const writerWait = 15 * time.Second

// A Backend is the log as one daemon has it, with that daemon's side of the election of its writer.
type Backend struct {
	*Log
	name      string // that the log must have, or "" for any
	playsOnly bool

	writer        atomic.Pointer[writer.Writer] // nil while another daemon writes
	writerChanged notify.Bell

	mu         sync.Mutex
	changed    notify.Cond
	why        error     // it is not the writer; nil while it is
	since      time.Time // of why
	hostFailed error
}

// NewBackend returns the log for a daemon. One that plays only never stands for election.
func NewBackend(log *Log, name string, playsOnly bool) *Backend {
	return &Backend{Log: log, name: name, playsOnly: playsOnly, writerChanged: notify.NewBell(), why: ErrChoosing, since: time.Now()}
}

func (b *Backend) Run(ctx context.Context, host backend.Host) {
	if b.playsOnly {
		return
	}
	var telling sync.WaitGroup
	defer telling.Wait()
	telling.Go(func() { b.tellHost(ctx, host) })
	b.Campaign(ctx, candidate{b, host})
}

// tellHost runs beside the terms, so that appends wait neither for operators' actions nor for sources.
func (b *Backend) tellHost(ctx context.Context, host backend.Host) {
	for b.writerChanged.Wait(ctx) == nil {
		err := host.WriterChanged(ctx)
		if err != nil {
			b.Logger.Error("cannot make the tables or start the sources", "error", err)
		}
		b.mu.Lock()
		b.hostFailed = err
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
	_ = b.changed.Wait(ctx, &b.mu, func() bool { return !errors.Is(b.why, ErrChoosing) }) // either way, why says it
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

// Failure allows an election some time, and counts it as no failure that another daemon has won.
func (b *Backend) Failure() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	choosing := errors.Is(b.why, ErrChoosing) && time.Since(b.since) < 2*writerWait
	if b.playsOnly || b.why == nil || errors.Is(b.why, ErrStandby) || choosing {
		return b.hostFailed
	}
	return fmt.Errorf("cannot write the log: %w", b.why)
}

func (b *Backend) NoWriter(ctx context.Context, request error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	standby := problem.Errorf("%w, and this daemon is a %s", request, b.Role())
	if addr := b.WriterAddress(ctx); addr != "" {
		return standby.Fix("Ask the writer, with --addr %s", words.Arg(addr))
	}
	return standby.Fix("Ask the daemon whose status calls it the writer")
}

// setWhy reports whether the reason is another than before.
func (b *Backend) setWhy(why error) (news bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	news, b.why = fmt.Sprint(b.why) != fmt.Sprint(why), why
	if news {
		b.since = time.Now()
	}
	b.changed.Broadcast()
	return news
}

// A candidate is a Backend while it runs.
type candidate struct {
	*Backend
	backend.Host
}

func (c candidate) Rest(why error) {
	switch {
	case !c.setWhy(why), errors.Is(why, ErrChoosing):
	case errors.Is(why, ErrStandby):
		c.Logger.Info("standing by, while another daemon writes the log")
	default:
		c.Logger.Warn("cannot write the log", "error", why)
	}
}

func (c candidate) Lead(ctx context.Context, term *Term) error {
	w, err := writer.OpenTerm(ctx, c.name, term)
	if err == nil {
		err = c.Prepare(w)
	}
	if status.Code(err) == codes.FailedPrecondition {
		return fmt.Errorf("%w: %w", ErrUnable, err)
	} else if err != nil {
		return err
	}
	defer func() {
		c.setWhy(ErrChoosing)
		c.writer.Store(nil)
		c.writerChanged.Ring()
		w.EndStreams(rpc.Standby(errors.New("its term has ended")))
		c.Logger.Info("no longer the log's writer")
	}()
	c.writer.Store(w)
	c.writerChanged.Ring()
	c.setWhy(nil)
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
