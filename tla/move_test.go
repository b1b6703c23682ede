//go:build tla

package tla

import (
	"errors"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/span"
)

// A move is a request of Moves.tla. It may outlast the run of the feed that was asked.
type move struct {
	*feed
	number   int
	kind     string
	index    uint64
	from, to span.Position
	stage    string // the request's step
	flying   bool
	outcome  string // the store's answer, once the move has landed
}

func (f *feed) moving() bool {
	return slices.ContainsFunc(f.moves, func(m *move) bool {
		return m.run.name == f.run.name && m.target == f.target && m.stage != "over"
	})
}

func (f *feed) offerMoves(operated bool) {
	f.offer(20, operated && f.rejected != 0 && f.rejected <= f.end(), func() { f.interrupt("skip", f.rejected) })
	f.offer(1, operated && f.end() > 0, func() {
		if f.base() == 0 && f.random.IntN(2) == 0 {
			f.interrupt("reseed", 0)
		} else {
			f.interrupt("seek", f.random.Uint64N(f.end()+1))
		}
	})
}

func (f *feed) interrupt(kind string, index uint64) {
	f.close()
	f.checked, f.rejected = false, 0
	f.moves = append(f.moves, &move{feed: f, number: len(f.moves) + 1, kind: kind, index: index, stage: "read"})
	f.noteStep("Interrupt", kind, index)
}

// firstEntry returns the index of the target's first entry in a stretch of the log, or 0.
func (f *feed) firstEntry(after span.Position, to uint64) uint64 {
	if !f.onLog(after) || after.Index() >= to {
		return 0
	}
	for s, err := range f.log.Read(f.t.Context(), after, to, []span.Selector{f.target.selector}) {
		must(f.t, err)
		for e := range s.Entries() {
			return e.Index()
		}
	}
	return 0
}

func (f *feed) rejectsNext() bool {
	return f.operated && slices.Contains(badEntries, int(f.firstEntry(f.target.store.pos, f.end())))
}

func (m *move) offerSteps(faulty bool) {
	m.offer(30, m.stage == "read", func() { m.from = m.target.store.pos; m.become("plan", "ReadFrom") })
	m.offer(30, m.stage == "plan", m.plan)
	m.offer(30, m.stage == "hold" && !m.unsynced(), m.holdBack)
	m.offer(30, m.stage == "send", func() { m.flying = true; m.become("wait", "SendMove") })
	m.offer(20, m.flying && m.stage == "wait", m.land)
	m.offer(2, m.flying, m.land)
	m.offer(12, faulty && m.stage == "wait", func() { m.become("over", "LoseAnswer") })
	m.offer(30, m.stage == "wait" && !m.flying, func() {
		m.stage = "over"
		m.note("RecordOutcome", tuple{m.number, m.outcome}, record{})
	})
}

func (m *move) become(stage, action string) {
	m.stage = stage
	m.note(action, tuple{m.number, stage}, record{})
}

func (m *move) plan() {
	log, err := m.log.Describe(m.t.Context(), m.index)
	must(m.t, err)
	if m.index > 0 { // the spec has only one position at index 0
		m.to = log.At.Under(m.target.selector.Fingerprint())
	}
	switch {
	case log.At.IsEmpty(), m.kind == "skip" && m.firstEntry(m.from, m.index) != m.index:
		m.become("over", "Plan")
	case m.target.name == holding && (m.index < m.from.Index() || !m.onLog(m.from)):
		m.become("hold", "Plan")
	default:
		m.become("send", "Plan")
	}
}

func (m *move) holdBack() {
	must(m.t, m.log.SetHolds(m.t.Context(), []txlog.Hold{{Name: holding, At: m.log.Info().Base}}))
	m.hold = m.base()
	if m.onLog(m.to) {
		m.become("send", "HoldBack")
	} else {
		m.become("over", "HoldBack")
	}
}

func (m *move) land() {
	store := &m.target.store
	err := (&apply.Committer{Store: store}).Move(m.t.Context(), span.Move(m.from, m.to))
	m.flying, m.outcome = false, "refused"
	if !errors.Is(err, connector.ErrMoved) {
		must(m.t, err)
		m.outcome, m.target.backups = "done", nil
		if m.kind == "reseed" {
			store.effects = nil
		}
	}
	m.note("Land", tuple{m.number}, record{"store": m.target.seen()})
}
