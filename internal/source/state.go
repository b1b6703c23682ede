package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/writer"
)

// stateFormat is that of a source's state and of its checkpoint. docs/log-format.md lays them out.
const stateFormat = 2

// A state is what the log keeps of a source beside its checkpoint and its tables.
type state struct {
	Format int `json:"format"`
	// Epoch rises when the source starts over. A checkpoint of another epoch counts for nothing.
	Epoch uint64          `json:"epoch"`
	Phase connector.Phase `json:"phase"`
	Halt  storedHalt      `json:"halt,omitzero"`
}

// A storedHalt is a lasting break in the source's history. It stands until the source starts over, or is given another URL.
type storedHalt struct {
	URL   string `json:"url"`
	Cause string `json:"cause"`
}

// A stateStore holds a source's state and its tables' states. While the source runs, the tables' are as of the entry that
// is being made. Each table is stored by itself, so that a change costs the same however many tables there are.
type stateStore struct {
	log    *writer.Writer
	source Config

	writing sync.Mutex
	// tablesInState means that the log has the tables inside the state, as format 1 did. It needs writing.
	tablesInState bool

	mu      sync.RWMutex
	current state
	tables  map[string]tableState
	pending map[string]bool // the tables that await the end of a copy
}

func (s *stateStore) load() error {
	var stored struct {
		state
		Tables map[string]json.RawMessage `json:"tables"`
	}
	parts := s.log.SourceState(s.source.Name)
	if own := parts[""]; own != nil {
		if err := decode("state", own, &stored); err != nil {
			return fmt.Errorf("source %s: %w", s.source.Name, err)
		}
	}
	delete(parts, "")
	for name, encoded := range stored.Tables {
		parts[name] = encoded
	}
	tables, pending := map[string]tableState{}, map[string]bool{}
	for name, encoded := range parts {
		t := tableState{detail: s.source.NewTableDetail()}
		if err := errors.Join(json.Unmarshal(encoded, &t), json.Unmarshal(encoded, t.detail)); err != nil {
			return fmt.Errorf("source %s: its stored state of table %s is malformed: %w", s.source.Name, name, err)
		}
		tables[name] = t
		if t.isPending() {
			pending[name] = true
		}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.tables, s.pending, s.tablesInState = stored.state, tables, pending, stored.Tables != nil
	return nil
}

func decode(what string, stored []byte, into any) error {
	var head struct{ Format int }
	if err := json.Unmarshal(stored, &head); err == nil && (head.Format < 1 || head.Format > stateFormat) {
		return problem.Errorf("its stored %s has format %d, and this release reads formats up to %d", what, head.Format, stateFormat).
			Fix("Use the release that wrote it")
	}
	if err := json.Unmarshal(stored, into); err != nil {
		return fmt.Errorf("its stored %s is malformed: %w", what, err)
	}
	return nil
}

// joinObjects encodes two structs as one JSON object. The second may be nil.
func joinObjects(first, second any) ([]byte, error) {
	head, err := json.Marshal(first)
	if err != nil || second == nil {
		return head, err
	}
	tail, err := json.Marshal(second)
	if err != nil || string(tail) == "{}" {
		return head, err
	}
	head[len(head)-1] = ','
	return append(head, tail[1:]...), nil
}

func (s *stateStore) state() state {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.current
}

func (s *stateStore) table(name string) (t tableState, exists bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	t, exists = s.tables[name]
	return t, exists
}

func (s *stateStore) allTables() map[string]tableState {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.tables)
}

// sourceView returns the tables' states as a connector sees them.
func (s *stateStore) sourceView() map[string]connector.TableState {
	states := map[string]connector.TableState{}
	for name, t := range s.allTables() {
		states[name] = t.sourceView()
	}
	return states
}

// anyPending reports whether a table that passes a test awaits the end of a copy.
func (s *stateStore) anyPending(test func(name string, t tableState) bool) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for name := range s.pending {
		if test(name, s.tables[name]) {
			return true
		}
	}
	return false
}

// set changes a table's state in memory, or with nil removes it.
func (s *stateStore) set(name string, t *tableState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pending, name)
	if t == nil {
		delete(s.tables, name)
		return
	}
	s.tables[name] = *t
	if t.isPending() {
		s.pending[name] = true
	}
}

// encodeTable returns nil for a table that has no state.
func (s *stateStore) encodeTable(name string) ([]byte, error) {
	t, exists := s.table(name)
	if !exists {
		return nil, nil
	}
	return joinObjects(t, t.detail)
}

// An edit is a change of a stateStore that belongs to no entry.
type edit struct {
	state
	store  *stateStore
	tables map[string]tableState
}

// restart enters a phase with no halt, after which every table must be copied. What targets have of each is remembered.
func (e *edit) restart(next connector.Phase) {
	e.Phase, e.Halt = next, storedHalt{}
	for name, t := range e.store.allTables() {
		t.invalidate("its source has started over")
		t.Asked, t.Replaced = true, true
		e.tables[name] = t
	}
}

// write stores a change, all or none. The tables' states in memory must be those that the log has.
func (s *stateStore) write(change func(*edit)) (err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	e := &edit{state: s.state(), store: s, tables: map[string]tableState{}}
	if s.tablesInState {
		e.tables = s.allTables()
	}
	change(e)
	e.Format = stateFormat
	if e.state == s.state() && len(e.tables) == 0 {
		return nil
	}
	parts := map[string][]byte{}
	parts[""], err = json.Marshal(e.state)
	for name, t := range e.tables {
		if err == nil {
			parts[name], err = joinObjects(t, t.detail)
		}
	}
	if err == nil {
		err = s.log.SetSourceState(s.source.Name, parts)
	}
	if err != nil {
		return err
	}
	s.tablesInState = false
	for name, t := range e.tables {
		s.set(name, &t)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = e.state
	return nil
}

// reload makes durable what a try has appended, and forgets what it has not.
func (s *stateStore) reload() error {
	if err := s.log.Commit(); err != nil {
		return err
	}
	return s.load()
}

// Stored is what a log has kept of a source.
type Stored struct {
	Phase  connector.Phase
	Tables map[string]connector.TableState
	// Halt is what would keep it from running, or nil.
	Halt error

	source Config
	tables map[string]tableState
}

// ReadStored changes nothing.
func ReadStored(log *writer.Writer, c Config) (Stored, error) {
	s := stateStore{log: log, source: c}
	err := s.load()
	return Stored{s.state().Phase, s.sourceView(), c.storedHalt(s.state()), c, s.allTables()}, err
}

// pendingTable is table for one that awaits the end of a copy. It is called for each change, so it is quick for any other.
func (s *stateStore) pendingTable(name string) (t tableState, isPending bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.pending[name] {
		return t, false
	}
	return s.tables[name], true
}

func (s *stateStore) isEmpty() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.tables) == 0
}

// Divergence returns why some takers of a table would differ from it once the daemon has caught up, or nil. It is given
// what the source would then find to have changed its rows.
func (s Stored) Divergence(table, changedRows string, takers []Taker) error {
	t, exists := s.tables[table]
	if changedRows != "" {
		t.Missed = missed{Cause: changedRows, Index: math.MaxUint64}
	}
	switch behind, _ := t.Missed.by(takers); {
	case !exists || t.Asked:
	case behind != nil:
		return s.source.missedBy(table, t.Missed.Cause, behind)
	case t.Diverged != "" && t.Schema != 0 && t.Stale == "": // any other is about to be copied
		return s.source.Divergence(table, t.Diverged)
	}
	return nil
}
