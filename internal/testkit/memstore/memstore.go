// Package memstore is a store for tests. It keeps a list of the mutations that it has applied,
// so that one that is lost, repeated or out of order shows.
package memstore

import (
	"context"
	"slices"
	"sync"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

// A State is all that a Store holds. It serves one log.
type State struct {
	Position span.Position
	// Values are those of the mutations, in the order of applying.
	Values []string
}

// A Hook runs around each call. The span is zero for Position. It may fail before or after call.
type Hook func(ctx context.Context, s span.Span, call func() error) error

// A Store is a shard.Store. The zero Store is empty.
type Store struct {
	mu      sync.Mutex
	state   State
	commits int
	hook    Hook
}

// SetHook replaces the hook, which may be nil.
func (s *Store) SetHook(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

func (s *Store) around(ctx context.Context, sp span.Span, call func() error) error {
	locked := func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return call()
	}
	s.mu.Lock()
	hook := s.hook
	s.mu.Unlock()
	if hook == nil {
		return locked()
	}
	return hook(ctx, sp, locked)
}

// Position implements shard.Store.
func (s *Store) Position(ctx context.Context, _ string) (pos span.Position, err error) {
	err = s.around(ctx, span.Span{}, func() error {
		pos = s.state.Position
		return nil
	})
	return pos, err
}

// Apply implements shard.Store.
func (s *Store) Apply(ctx context.Context, _ string, sp span.Span) error {
	return s.around(ctx, sp, func() error {
		if s.state.Position != sp.From() {
			return connector.ErrMoved
		}
		s.state.Position, s.state.Values = sp.To(), append(s.state.Values, spantest.Values(sp)...)
		s.commits++
		return nil
	})
}

// State returns a backup.
func (s *Store) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return State{s.state.Position, slices.Clip(s.state.Values)}
}

// Restore goes back to a backup.
func (s *Store) Restore(backup State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = backup
}

// Commits counts the calls of Apply that succeeded.
func (s *Store) Commits() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commits
}
