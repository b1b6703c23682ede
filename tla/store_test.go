//go:build tla

package tla

import (
	"context"
	"errors"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/span"
)

// An effect is what an entry's mutation says of itself: where the log put it.
type effect struct{ index, timeline int }

// A listStore keeps every effect in order, and compares and sets as a shard.Store must.
type listStore struct {
	pos     span.Position
	effects []effect
	bad     []int // the entries that it rejects
}

func (s *listStore) Position(context.Context, string) (span.Position, error) { return s.pos, nil }

func (s *listStore) Apply(_ context.Context, _ string, sp span.Span) error {
	if sp.From() != s.pos {
		return connector.ErrMoved
	}
	if slices.ContainsFunc(effectsOf(sp), func(e effect) bool { return slices.Contains(s.bad, e.index) }) {
		return apply.Rejected{Err: errors.New("the entry is bad")}
	}
	// Copies of the store serve as its backups, so they must not see this append.
	s.pos, s.effects = sp.To(), slices.Concat(s.effects, effectsOf(sp))
	return nil
}

func (e effect) bytes() []byte { return []byte{byte(e.index), byte(e.timeline)} }

func effectsOf(s span.Span) (effects []effect) {
	for e := range s.Entries() {
		for m := range e.Mutations() {
			effects = append(effects, effect{int(m.Value()[0]), int(m.Value()[1])})
		}
	}
	return effects
}
