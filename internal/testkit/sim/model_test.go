package sim

import (
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/span"
)

// The model knows what the producers handed in, and nothing of spans, files or queues.
type model struct {
	// history is the entries of the log as it is now, synced or not. Entry n is history[n-1].
	history *[]transaction
	// promised is how many of them have been acknowledged or shown, and so may never be lost.
	promised uint64
	// timelines are the histories that runs of the log have written.
	timelines map[uint64]*[]transaction
}

// A transaction is the nth of a producer. It has a value for each shard in its list.
type transaction struct {
	producer string
	n        uint64
	shards   []int
}

func (t transaction) value(i int) string { return fmt.Sprintf("%s#%d.%d", t.producer, t.n, i) }

// count returns how many transactions of a producer the log has.
func (m *model) count(producer string) (n uint64) {
	for _, t := range *m.history {
		if t.producer == producer {
			n++
		}
	}
	return n
}

func (m *model) append(t transaction) {
	if n := m.count(t.producer); t.n != n+1 {
		failf("the log took transaction %d of %s after its %d", t.n, t.producer, n)
	}
	*m.history = append(*m.history, t)
}

// reopened starts a run of the log that has kept this many entries.
func (m *model) reopened(end uint64) {
	if m.history == nil {
		m.history, m.timelines = new([]transaction), map[uint64]*[]transaction{}
	}
	if end < m.promised || end > uint64(len(*m.history)) {
		failf("the log opens with %d entries; %d were promised and %d appended", end, m.promised, len(*m.history))
	}
	kept := slices.Clone((*m.history)[:end])
	m.history = &kept
}

// shown takes note of a position that the log calls durable.
func (m *model) shown(end span.Position) {
	m.promised = max(m.promised, end.Index())
	if m.timelines[end.Timeline()] == nil {
		m.timelines[end.Timeline()] = m.history
	}
}

// upTo returns the history that a position names.
func (m *model) upTo(pos span.Position) []transaction {
	if pos.Index() == 0 {
		return nil
	}
	history := m.timelines[pos.Timeline()]
	if history == nil || pos.Index() > uint64(len(*history)) {
		failf("no log has shown %v", pos)
	}
	return (*history)[:pos.Index()]
}

// part returns the values for one shard in a stretch of history.
func part(history []transaction, shard int) (values []string) {
	for _, t := range history {
		for i, s := range t.shards {
			if s == shard {
				values = append(values, t.value(i))
			}
		}
	}
	return values
}

// A leg is a shard's way since the last move that it applied.
type leg struct {
	start span.Position // where the move put it
	kept  []string      // the values that it had then
}

func (l leg) moved() bool { return !l.start.IsEmpty() }

// expected returns the values that the shard must have at a position of its present leg.
func (s *shard) expected(pos span.Position) []string {
	history, before := s.model.upTo(pos), s.model.upTo(s.leg.start)
	if len(history) < len(before) || !slices.Equal(part(history[:len(before)], s.id), part(before, s.id)) {
		failf("shard %d is at %v, which does not go on from %v", s.id, pos, s.leg.start)
	}
	return slices.Concat(s.leg.kept, part(history[len(before):], s.id))
}

func (w *world) judge() {
	if w.log.service != nil {
		w.model.shown(w.log.service.Info().End)
	}
	for _, s := range w.shards {
		s.judge()
	}
}

// judge checks safety: the shard holds exactly its part of the history along the path of its
// moves, and the log still has what it lacks.
func (s *shard) judge() {
	state := s.store.State()
	index := state.Position.Index()
	if index < s.log.base && !s.mayBeTrimmedPast() {
		failf("the log is trimmed to %d, past shard %d at %d", s.log.base, s.id, index)
	}
	if s.judged != nil && *s.judged == state.Position {
		return
	}
	s.judged = &state.Position
	if want := s.expected(state.Position); !slices.Equal(state.Values, want) {
		failf("shard %d at %d has %v, not %v", s.id, index, state.Values, want)
	}
}

// A log's backup has the holds of before any later move.
func (s *shard) mayBeTrimmedPast() bool {
	return s.wentBack || s.exposed || s.leg.moved() && s.log.wentBack
}

// rejectsNext reports whether the shard will not take its part of the first entry that it lacks.
func (s *shard) rejectsNext() bool {
	history := *s.model.history
	for i := s.store.State().Position.Index(); i < uint64(len(history)); i++ {
		if values := part(history[i:i+1], s.id); len(values) > 0 {
			return s.rejects(values)
		}
	}
	return false
}

// missing checks liveness, and says what has not arrived. Only a restore, a hold that undid a
// move's, or a bad entry may strand a shard, and then the player must have halted it.
func (w *world) missing() string {
	if w.log.service == nil || w.players[0].feeds == nil {
		return "the log or the player is down"
	}
	end, stranded := w.log.service.Info().End, false
	for _, s := range w.shards {
		state, f := s.store.State(), w.players[0].feeds[s.id]
		switch {
		case len(s.moves) > 0 || f.moving != nil:
			return fmt.Sprintf("shard %d is being moved", s.id)
		case state.Position.Index() == end.Index() && state.Position.Timeline() == end.Timeline(): // judge has checked its data
		case f.halted && (s.wentBack || w.log.wentBack), f.rejected != 0 && s.rejectsNext():
			stranded = true
		case f.halted && s.exposed && state.Position.Index() < w.log.base:
			stranded = true
			w.note(trimmedPastMove, s.id)
		default:
			return fmt.Sprintf("shard %d is at %d of %d", s.id, state.Position.Index(), end.Index())
		}
	}
	for _, p := range w.producers {
		// A stranded shard's hold may keep the log full.
		if p.outbox.Acknowledged.Number != p.outbox.Last() && (!stranded || !p.blocked) {
			return fmt.Sprintf("producer %s waits for %d", p.id, p.outbox.Last())
		}
	}
	return ""
}
