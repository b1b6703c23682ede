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

// part returns the values for one shard among the first entries of a history.
func part(history []transaction, entries uint64, shard int) (values []string) {
	for _, t := range history[:entries] {
		for i, s := range t.shards {
			if s == shard {
				values = append(values, t.value(i))
			}
		}
	}
	return values
}

// judge checks safety: each shard holds exactly its part of the history that its position names,
// and the log still has what the shard lacks.
func (w *world) judge() {
	if w.log.service != nil {
		w.model.shown(w.log.service.Info().End)
	}
	for _, s := range w.shards {
		state := s.store.State()
		index := state.Position.Index()
		if index < w.log.base && !s.wentBack {
			failf("the log is trimmed to %d, past shard %d at %d", w.log.base, s.id, index)
		}
		if state.Position == s.judged {
			continue
		}
		s.judged = state.Position
		history := w.model.timelines[state.Position.Timeline()]
		if history == nil || index > uint64(len(*history)) {
			failf("shard %d is at %v, which no log has shown", s.id, state.Position)
		}
		if want := part(*history, index, s.id); !slices.Equal(state.Values, want) {
			failf("shard %d at %d has %v, not %v", s.id, index, state.Values, want)
		}
	}
}

// missing checks liveness, and says what has not arrived. Only a restore may strand a shard, and
// then the player must have halted it.
func (w *world) missing() string {
	if w.log.service == nil || w.players[0].feeds == nil {
		return "the log or the player is down"
	}
	end, stranded := w.log.service.Info().End, false
	for _, s := range w.shards {
		state := s.store.State()
		switch {
		case state.Position.Index() == end.Index() && state.Position.Timeline() == end.Timeline(): // judge has checked its data
		case w.players[0].feeds[s.id].halted && (s.wentBack || w.log.wentBack):
			stranded = true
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
