// Package embedded is the log on the daemon's own disk. To the files of package wal it adds a writer, the holds that
// keep entries for targets, and filtered reads.
package embedded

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

	"google.golang.org/grpc/codes"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/route"
	"github.com/logplayer/logplayer/internal/storage/segment"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A Log is an embedded log. It is a backend.Backend and a backend.Keeper.
type Log struct {
	*writer.Writer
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
func Open(name string, opts wal.Options) (*Log, error) {
	opts.MaxBytes = cmp.Or(opts.MaxBytes, limit.DefaultLog)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Env = opts.Env.WithDefaults()
	log, err := wal.Open(opts)
	if err != nil {
		return nil, withRemedy(err, opts.Dir)
	}
	s := &Log{log: log, opts: opts, holds: map[string]uint64{}}
	s.Writer, err = writer.Open(writer.Options{
		Name: name, Place: opts.Dir, Storage: log, Space: s, Env: opts.Env,
		MaxEntry:         int(min(limit.Entry, opts.MaxBytes/2-4<<10)),
		MaxProducerBytes: int(min(max(opts.MaxBytes/4, writer.MinProducerBytes), writer.MaxProducerBytes)),
	})
	if err := cmp.Or(err, s.loadHolds()); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return s, nil
}

// Close closes the log.
func (s *Log) Close() error { return s.log.Close() }

func (s *Log) CurrentWriter() *writer.Writer                       { return s.Writer }
func (s *Log) AwaitWriter(context.Context) (*writer.Writer, error) { return s.Writer, nil }
func (*Log) Role() string                                          { return backend.Writer }
func (s *Log) Failure() error                                      { return s.Info().Failure }
func (*Log) NoWriter(_ context.Context, request error) error       { return request }

// Schemas returns all that the log has.
func (s *Log) Schemas(context.Context) (span.Schemas, error) { return s.KnownSchemas(), nil }

// Describe implements txlog.Log.
func (s *Log) Describe(_ context.Context, index uint64) (txlog.Description, error) {
	for {
		at, found := s.log.At(index)
		info := s.log.Info()
		if s.awaiting.Load() > 0 {
			info.Wanted = info.End.Index()
		}
		if within := info.Base.Index() <= index && index <= info.End.Index(); within == found {
			return txlog.Description{Name: s.Name(), Base: info.Base, End: info.End, At: at, Wanted: info.Wanted}, nil
		}
	}
}

// Read implements txlog.Log.
func (s *Log) Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error] {
	return func(yield func(span.Span, error) bool) {
		if end := s.log.Info().End.Index(); to != txlog.Follow && to > end {
			yield(span.Span{}, fmt.Errorf("%w: index %d is past its end at %d", wal.ErrNotOnLog, to, end))
			return
		}
		cursor := s.log.Read(after)
		defer cursor.Close()
		filter, leave := s.filters.Filter(selectors, after.Index())
		defer leave()
		schemas := s.KnownSchemas()
		for at := after.Index(); ; {
			read, err := cursor.Next(to)
			if now := s.KnownSchemas(); err == nil && now != schemas {
				schemas, err = now, s.checkRetained(at)
			}
			switch {
			case errors.Is(err, io.EOF) && at >= to:
				return
			case errors.Is(err, io.EOF):
				err = s.log.Await(ctx, at)
			case err == nil:
				if !yield(filter(read.WithSchemas(schemas)), nil) {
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

// checkRetained fails if the entry after an index has been trimmed since it was read. Its schemas may be gone too.
func (s *Log) checkRetained(index uint64) error {
	if base := s.log.Info().Base.Index(); index < base {
		return wal.Trimmed(index, base)
	}
	return nil
}

// Run calls Maintain once a second until ctx ends. A log that has failed stays readable, so the
// failure is reported and does not end the daemon.
func (s *Log) Run(ctx context.Context, _ backend.Host) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := s.Maintain(); err != nil {
			s.opts.Logger.Error("the log has failed", "error", err)
			return
		}
	}
}

// Maintain forgets expired producers, collects schemas, syncs what nobody waits for, marks the durable end, trims, and
// prepares the file for the next second.
func (s *Log) Maintain() error {
	if err := s.Writer.Maintain(); err != nil {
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

// withRemedy tells what to do about damage.
func withRemedy(err error, dir string) error {
	if _, damaged := errors.AsType[*segment.Damage](err); !damaged {
		return err
	}
	return rpc.Coded(codes.DataLoss, problem.Errorf("%w", err).
		Fix("Restore the log from a backup, or with the daemon stopped, see what a repair would lose: logplayer log repair %s", dir))
}
