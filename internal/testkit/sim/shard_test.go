package sim

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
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

	picky bool // it rejects some values

	late  [][]span.Span // of connections that have ended
	moves []*move       // on their way

	backup    memstore.State
	backupLeg leg
	wentBack  bool

	leg     leg
	exposed bool // see sawHold
	judged  *span.Position
}

func newShard(w *world, id int) *shard {
	s := &shard{world: w, id: id, selector: check.Must(span.NewSelector(nil, uint32(id), 2))}
	if w.chance(60) {
		s.committer = &apply.Committer{Store: &s.store}
		s.picky = w.chance(30)
	}
	s.store.SetHook(func(_ context.Context, sp span.Span, call func() error) error {
		if s.rejects(spantest.Values(sp)) && sp.From() == s.store.State().Position {
			return apply.Rejected{Err: errors.New("the value is bad")}
		}
		if s.flaky == 0 {
			return call()
		}
		s.flaky--
		if w.chance(50) {
			_ = call() // its outcome is lost
		}
		return errors.New("the store is flaky")
	})
	return s
}

func (s *shard) rejects(values []string) bool {
	return s.picky && slices.ContainsFunc(values, func(v string) bool { return strings.HasSuffix(v, "3.0") || strings.HasSuffix(v, "7.1") })
}

func (s *shard) commit(spans []span.Span) (span.Position, *connector.Rejection, error) {
	ctx := context.Background()
	if s.committer != nil {
		return s.committer.Commit(ctx, spans)
	}
	for _, sp := range spans {
		if err := s.store.Apply(ctx, "", sp); err != nil && !errors.Is(err, connector.ErrMoved) {
			return span.Position{}, nil, err
		}
	}
	pos, err := s.store.Position(ctx, "")
	return pos, nil, err
}

// commitLate takes the spans of a connection that has ended.
func (s *shard) commitLate() {
	if len(s.late) > 0 && s.chance(50) {
		before := s.store.State().Position
		_, _, _ = s.commit(s.late[0]) // nobody is left to answer
		s.late = s.late[1:]
		if before == s.leg.start && s.leg.moved() && s.store.State().Position != before {
			s.note(lateAfterMove, s.id)
		}
	}
}

func (s *shard) crash() {
	s.note("shard %d crashes", s.id)
	if s.committer != nil {
		s.committer = &apply.Committer{Store: &s.store}
	}
	for _, p := range s.players {
		p.disconnect(s)
	}
	s.late, s.moves = nil, nil
}

func (s *shard) backUp() { s.backup, s.backupLeg = s.store.State(), s.leg }

// restore happens behind the shard's back: its connections and its memory stay.
func (s *shard) restore() {
	s.note("shard %d is restored to %d", s.id, s.backup.Position.Index())
	s.store.Restore(s.backup)
	s.wentBack, s.leg, s.judged = true, s.backupLeg, nil
}
