// Package logservice is the layer above the log's storage: producers, holds and filtered reads,
// and the gRPC service that offers them.
package logservice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/notify"
	"github.com/logplayer/logplayer/internal/route"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A Service is an embedded log. It is a txlog.Log.
type Service struct {
	*Writer
	log     *wal.Log
	opts    wal.Options
	filters route.Shared

	// holdsMu is held through a change of holds and through a trim, so neither overtakes the other.
	holdsMu    sync.Mutex
	holds      map[string]uint64 // durable; replaced and never changed
	holdsMoved notify.Cond
	awaiting   atomic.Int32 // calls of AwaitHolds
	fullAt     *uint64      // the oldest hold when an append last found no room
}

// Open opens the log. A log keeps the name that it was made with; an empty name accepts any.
func Open(name string, opts wal.Options) (*Service, error) {
	opts.MaxBytes = cmp.Or(opts.MaxBytes, limit.DefaultLog)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Env = opts.Env.WithDefaults()
	log, err := wal.Open(opts)
	if err != nil {
		return nil, withRemedy(err, opts.Dir)
	}
	s := &Service{log: log, opts: opts, holds: map[string]uint64{}}
	s.Writer = &Writer{
		log: log, env: opts.Env, room: s,
		maxEntry: int(min(limit.Entry, opts.MaxBytes/2-4<<10)), standingRoom: int(min(max(opts.MaxBytes/4, minStandingBytes), maxStandingBytes)),
	}
	if err := cmp.Or(s.loadHolds(), s.load(name, opts.Dir)); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return s, nil
}

// Close closes the log.
func (s *Service) Close() error { return s.log.Close() }

// Schemas returns all that the log has.
func (s *Service) Schemas(context.Context) (span.Schemas, error) { return *s.schemas.Load(), nil }

// Describe implements txlog.Log.
func (s *Service) Describe(_ context.Context, index uint64) (txlog.Description, error) {
	for {
		at, found := s.log.At(index)
		info := s.log.Info()
		if s.awaiting.Load() > 0 {
			info.Wanted = info.End.Index()
		}
		if within := info.Base.Index() <= index && index <= info.End.Index(); within == found {
			return txlog.Description{Name: s.name, Base: info.Base, End: info.End, At: at, Wanted: info.Wanted}, nil
		}
	}
}

// Read implements txlog.Log.
func (s *Service) Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error] {
	return func(yield func(span.Span, error) bool) {
		if end := s.log.Info().End.Index(); to != txlog.Follow && to > end {
			yield(span.Span{}, fmt.Errorf("%w: index %d is past its end at %d", wal.ErrNotOnLog, to, end))
			return
		}
		cursor := s.log.Read(after)
		defer cursor.Close()
		filter, leave := s.filters.Filter(selectors, after.Index())
		defer leave()
		for at := after.Index(); ; {
			read, err := cursor.Next(to)
			switch {
			case errors.Is(err, io.EOF) && at >= to:
				return
			case errors.Is(err, io.EOF):
				err = s.log.Await(ctx, at)
			case err == nil:
				if !yield(filter(read.WithSchemas(*s.schemas.Load())), nil) {
					return
				}
				at, err = read.To().Index(), context.Cause(ctx)
			}
			if err != nil {
				yield(span.Span{}, withRemedy(err, s.opts.Dir))
				return
			}
		}
	}
}

// Run calls Tend once a second until ctx ends. A log that has failed stays readable, so the
// failure is reported and does not end the daemon.
func (s *Service) Run(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := s.Tend(); err != nil {
			s.opts.Logger.Error("the log has failed", "error", err)
			return
		}
	}
}

// Tend forgets expired producers, syncs what nobody waits for, marks the durable end, trims, and
// prepares the file for the next second.
func (s *Service) Tend() error {
	if err := s.Writer.Tend(); err != nil {
		return err
	}
	if err := s.log.Mark(); err != nil {
		return err
	}
	if err := s.trim(0); err != nil {
		return err
	}
	return s.log.Prepare()
}
