package selfbench

import (
	"context"
	"sync"

	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A Sink is a store that discards its data, and remembers the position of the latest log alone.
type Sink struct {
	mu  sync.Mutex
	log string
	pos span.Position
}

// A sink answers probeLog with probePosition, so that a real shard is never mistaken for a sink.
const probeLog = "logplayer bench: are you a sink?"

var probePosition = span.NewPosition(1, 2, 3, 4)

// Position implements shard.Store.
func (s *Sink) Position(_ context.Context, log string) (span.Position, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.position(log), nil
}

func (s *Sink) position(log string) span.Position {
	switch log {
	case probeLog:
		return probePosition
	case s.log:
		return s.pos
	}
	return span.Position{}
}

// Apply implements shard.Store.
func (s *Sink) Apply(_ context.Context, log string, sp span.Span) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.position(log) != sp.From() {
		return shard.ErrMoved
	}
	s.log, s.pos = log, sp.To()
	return nil
}
