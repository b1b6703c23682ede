package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/span"
)

// A move is one request of the operator, which a feed takes a step at a time.
type move struct {
	*feed
	kind     string // skip, seek or reseed
	index    uint64
	from, to span.Position
	next     func() // the player's next step, or nil while it waits for the answer

	planned   bool // to is known
	overtaken bool // since then, some player has put the hold past to
}

func (m *move) String() string { return fmt.Sprintf("%v %s to %d", m.feed, m.kind, m.index) }

// idleFeed returns some feed that the operator can ask for a move, or nil.
func (w *world) idleFeed() *feed {
	if p := pick(w, w.players); p.feeds != nil && !p.frozen {
		if f := pick(w, p.feeds); f.moving == nil {
			return f
		}
	}
	return nil
}

func (w *world) skip() {
	if f := w.idleFeed(); f != nil && f.rejected != 0 {
		f.interrupt("skip", f.rejected)
	}
}

func (w *world) seekOrReseed() {
	f := w.idleFeed()
	if f == nil {
		return
	}
	log := w.log.service.Info()
	if base := log.Base.Index(); base == 0 && w.chance(40) {
		f.interrupt("reseed", 0)
	} else {
		f.interrupt("seek", base+w.random.Uint64N(log.End.Index()-base+1))
	}
}

func (f *feed) interrupt(kind string, index uint64) {
	m := &move{feed: f, kind: kind, index: index}
	f.note("%v is asked for", m)
	f.disconnect()
	f.moving, f.rejected, m.next = m, 0, m.readFrom
}

// move takes the next step of the feed's move, if it has one.
func (f *feed) move() {
	if m := f.moving; m != nil && m.next != nil && !f.frozen {
		m.next()
	}
}

func (m *move) readFrom() { m.from, m.next = m.shard.store.State().Position, m.plan }

func (m *move) plan() {
	log, _ := m.log.service.Describe(context.Background(), m.index)
	onLog := m.check(m.from) == nil
	if log.At.IsEmpty() || m.kind == "skip" && (!onLog || !m.passesOneEntry()) {
		m.giveUp()
		return
	}
	m.to, m.planned, m.next = log.At.Under(m.shard.selector.Fingerprint()), true, m.send
	if m.index < m.from.Index() || !onLog {
		m.next = m.holdBack
	}
}

func (m *move) passesOneEntry() bool {
	var indexes []uint64
	for at := m.from; at.Index() < m.index; {
		s, err := m.log.read(at, m.index, m.shard.selector)
		if err != nil {
			return false
		}
		for e := range s.Entries() {
			indexes = append(indexes, e.Index())
		}
		at = s.To()
	}
	return slices.Equal(indexes, []uint64{m.index})
}

// holdBack puts the hold at the base, since to may be ahead of a shard that will refuse the move.
func (m *move) holdBack() {
	if !m.setHold(m.log.service.Info().Base) || m.log.service.Info().Base.Index() > m.index {
		m.giveUp()
		return
	}
	m.next = m.send
}

func (m *move) giveUp() {
	m.note(moveGivenUp, m)
	m.moving = nil
}

// send may be the last that the player knows of the move.
func (m *move) send() {
	m.shard.moves, m.next = append(m.shard.moves, m), nil
	if m.chance(25) {
		m.moving = nil
	}
}

// landMove has the shard take one of the moves on their way. One that nobody waits for dawdles.
func (s *shard) landMove() {
	if len(s.moves) == 0 {
		return
	}
	i := s.random.IntN(len(s.moves))
	m := s.moves[i]
	awaited := m.moving == m
	if !awaited && s.chance(70) {
		return
	}
	s.moves = slices.Delete(s.moves, i, i+1)
	s.judge()
	before, commits := s.store.State().Position, s.store.Commits()
	err := m.apply()
	applied := s.store.Commits() > commits || m.kind == "reseed" && err == nil
	s.judgeMove(m, before, applied, err)

	switch {
	case !applied:
		s.note(moveNotApplied, m, err)
	case !awaited:
		s.note(movedLate, m)
	default:
		s.note(moved[m.kind], m)
	}
	if applied && slices.ContainsFunc(s.players, func(p *player) bool { return p.feeds != nil && len(p.feeds[s.id].spans) > 0 }) {
		s.note(movedUnderSpans, m)
	}
	if awaited {
		m.moving = nil
	}
}

// apply is the shard's side of a move. Its error is the outcome in the audit record: nil for done,
// ErrMoved for refused, and any other for unknown.
func (m *move) apply() error {
	switch s := m.shard; {
	case m.kind == "reseed" && s.store.State().Position != m.from:
		return connector.ErrMoved
	case m.kind == "reseed":
		s.store.Restore(memstore.State{Position: m.to})
		return nil
	case s.committer != nil:
		return s.committer.Move(context.Background(), span.Move(m.from, m.to))
	default:
		return s.store.Apply(context.Background(), "", span.Move(m.from, m.to))
	}
}

// judgeMove checks the outcome against what the store did, and starts a new leg if it moved.
func (s *shard) judgeMove(m *move, before span.Position, applied bool, outcome error) {
	known := outcome == nil || errors.Is(outcome, connector.ErrMoved)
	if applied && before != m.from || known && (applied != (outcome == nil) || applied != (before == m.from)) {
		failf("%v from %v found the shard at %v; applied is %t, and the outcome %v", m, m.from, before, applied, outcome)
	}
	if !applied {
		return
	}
	if at := s.store.State().Position; at != m.to {
		failf("%v left the shard at %v", m, at)
	}
	next := leg{start: m.to}
	switch m.kind {
	case "skip":
		s.judgeSkip(m)
		fallthrough
	case "seek":
		next.kept = s.expected(m.from)
	}
	s.leg, s.judged = next, nil
	s.exposed = s.exposed || m.overtaken
}

// judgeSkip requires that a skip passes the shard's part of one entry, and nothing else.
func (s *shard) judgeSkip(m *move) {
	history := s.model.upTo(m.to)
	passed := part(history[m.from.Index():], s.id)
	if len(passed) == 0 || !slices.Equal(passed, part(history[m.index-1:], s.id)) {
		failf("%v from %d passes %v", m, m.from.Index(), passed)
	}
}

// sawHold takes note of a hold that is past where the shard is, or is about to be. Only a player
// that has not heard of a move or a restore sends one, and the log may then be trimmed past the shard.
func (s *shard) sawHold(index uint64) {
	s.exposed = s.exposed || s.leg.moved() && index > s.store.State().Position.Index()
	pending := slices.Clone(s.moves)
	for _, p := range s.players {
		if p.feeds != nil && p.feeds[s.id].moving != nil {
			pending = append(pending, p.feeds[s.id].moving)
		}
	}
	for _, m := range pending {
		m.overtaken = m.overtaken || m.planned && index > m.index
	}
}
