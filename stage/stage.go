// Package stage computes on one log and appends the result to another, exactly once.
//
// A [Store] is a shard whose storage is a log: its position is the checkpoint of a producer, which the
// log commits together with each entry. So stages chain, and a stage's partitions route its output to
// the shards that keep state, with no coordinator.
package stage

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A Func returns the mutations that follow from a span's entries.
//
// It must keep no state and have no effect: it may be given an entry more than once, and in spans that
// are cut differently each time, while only one of those results is appended. It is given only spans
// that have entries, and may be called for several logs at once. An error is as for shard.Store's
// Apply, so use shard.Reject for bad data.
type Func func(span.Span) ([]span.Mutation, error)

// A Store is a shard.Store. Give it to shard.Serve.
type Store struct {
	output *client.Client
	name   string
	f      Func

	mu        sync.Mutex
	producers map[string]*client.Producer // by input log; one that is in use is not here
}

// New returns a stage that appends to the client's log, which must not be one that feeds it.
//
// For each log that feeds it, it is the producer NAME/LOG. So each stage, and each partition of one,
// needs a name of its own, with no "/". The client needs the rights append and read. Two processes with one
// name are safe, but slow, since each ends the other's stream.
//
// The player tries again for ever, so give the client a ReconnectFor of a few seconds. Status then soon
// says that it is the output which is away.
func New(output *client.Client, name string, f Func) (*Store, error) {
	if strings.Contains(name, "/") {
		return nil, fmt.Errorf("the stage name %q has a /, which is kept to part it from a log's", name)
	}
	if err := limit.CheckName("stage", name); err != nil {
		return nil, err
	}
	return &Store{output: output, name: name, f: f, producers: map[string]*client.Producer{}}, nil
}

func (s *Store) producerName(log string) string { return s.name + "/" + log }

// Position implements shard.Store.
func (s *Store) Position(ctx context.Context, log string) (span.Position, error) {
	progress, err := s.output.Progress(ctx, s.producerName(log))
	if err != nil {
		return span.Position{}, fmt.Errorf("the stage's output: %w", err)
	}
	return span.ParsePosition(progress.Checkpoint)
}

// Apply implements shard.Store. It appends exactly one entry, which is empty if there is no output. If the
// output is too large for one, it rejects the span, which has the caller apply each half in turn.
func (s *Store) Apply(ctx context.Context, log string, sp span.Span) error {
	err := s.try(ctx, log, sp)
	if status.Code(err) == codes.FailedPrecondition { // another process has opened the name since we did
		err = s.try(ctx, log, sp)
	}
	return err
}

func (s *Store) try(ctx context.Context, log string, sp span.Span) error {
	p, err := s.producerAt(ctx, log, sp.From())
	if err != nil {
		return err
	}
	output, err := s.compute(sp)
	if err != nil {
		s.keep(log, p)
		return err
	}
	_, err = p.AppendWithCheckpoint(ctx, sp.To().Bytes(), output...)
	if err == nil {
		_, err = p.Flush(ctx)
	}
	if err == nil {
		s.keep(log, p)
		return nil
	}
	abandon(p)                                     // the next one to open learns whether the entry is in
	if status.Code(err) == codes.InvalidArgument { // as under a lower limit, or a table's columns
		return shard.Reject(fmt.Errorf("the output's log refused it: %w", err))
	}
	return fmt.Errorf("the stage's output: %w", err)
}

func (s *Store) compute(sp span.Span) ([]span.Mutation, error) {
	if sp.Size() == 0 {
		return nil, nil
	}
	output, err := s.f(sp)
	if err != nil {
		return nil, err
	}
	if _, err := span.NewTransaction(output...); err != nil {
		return nil, shard.Reject(fmt.Errorf("its output: %w", err))
	}
	return output, nil
}

// producerAt returns the log's producer, if that is at a position. The log takes an append only from
// the latest process to open the name, and only with the next number, which makes it a compare and set.
func (s *Store) producerAt(ctx context.Context, log string, from span.Position) (*client.Producer, error) {
	isAt := func(p *client.Producer) bool {
		pos, err := span.ParsePosition(p.Progress().Checkpoint)
		return err == nil && pos == from
	}
	s.mu.Lock()
	p := s.producers[log]
	delete(s.producers, log)
	s.mu.Unlock()
	if p != nil && isAt(p) {
		return p, nil
	}
	abandon(p)
	// Looking first spares another process its stream.
	if pos, err := s.Position(ctx, log); err != nil {
		return nil, err
	} else if pos != from {
		return nil, shard.ErrMoved
	}
	p, err := s.output.Producer(ctx, client.ProducerOptions{Name: s.producerName(log)})
	if err == nil && !isAt(p) {
		s.keep(log, p)
		return nil, shard.ErrMoved
	}
	return p, err
}

func (s *Store) keep(log string, p *client.Producer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.producers[log] = p
}

func abandon(p *client.Producer) {
	if p != nil {
		ended, end := context.WithCancel(context.Background())
		end()
		_ = p.Close(ended) // it ends either way
	}
}

// Close ends the stage's producers, once no Apply is under way. It leaves the client open.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.producers {
		abandon(p)
	}
	clear(s.producers)
	return nil
}
