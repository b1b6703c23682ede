package sim

import (
	"context"
	"errors"

	"github.com/logplayer/logplayer/internal/apply"
	"github.com/logplayer/logplayer/internal/check"
	"github.com/logplayer/logplayer/internal/memstore"
	"github.com/logplayer/logplayer/span"
)

// A shard is the Go SDK's committer over a store, or else a shard with no judge.
type shard struct {
	*world
	id        int
	selector  span.Selector
	store     memstore.Store
	committer *apply.Committer // nil for a shard with no judge
	flaky     int              // how many of the next calls fail, before or after taking effect

	backup   memstore.State
	wentBack bool
	judged   span.Position
}

func newShard(w *world, id int) *shard {
	s := &shard{world: w, id: id, selector: check.Must(span.NewSelector(nil, uint32(id), 2))}
	if w.chance(60) {
		s.committer = &apply.Committer{Store: &s.store}
	}
	s.store.SetHook(func(_ context.Context, _ span.Span, call func() error) error {
		if s.flaky == 0 {
			return call()
		}
		if s.flaky--; w.chance(50) {
			_ = call() // its outcome is lost
		}
		return errors.New("the store is flaky")
	})
	return s
}

func (s *shard) commit(spans []span.Span) (span.Position, error) {
	ctx := context.Background()
	if s.committer != nil {
		pos, _, err := s.committer.Commit(ctx, spans)
		return pos, err
	}
	for _, sp := range spans {
		if err := s.store.Apply(ctx, "", sp); err != nil && !errors.Is(err, apply.ErrMoved) {
			return span.Position{}, err
		}
	}
	return s.store.Position(ctx, "")
}

func (s *shard) crash() {
	s.note("shard %d crashes", s.id)
	if s.committer != nil {
		s.committer = &apply.Committer{Store: &s.store}
	}
	for _, p := range s.players {
		p.disconnect(s)
	}
}

func (s *shard) backUp() { s.backup = s.store.State() }

// restore happens behind the shard's back: its connections and its memory stay.
func (s *shard) restore() {
	s.note("shard %d is restored to %d", s.id, s.backup.Position.Index())
	s.store.Restore(s.backup)
	s.wentBack, s.judged = true, s.backup.Position
}
