package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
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

// A storedTable is the runner's own members of a table's state. Those of its detail lie beside them.
type storedTable struct {
	Placement connector.Placement `json:"placement"`
	Diverged  string              `json:"diverged,omitempty"`
}

// A stateStore holds a source's state and its tables' states, and shows only what is durable. Each table is stored
// by itself, so that a change costs the same however many tables there are.
type stateStore struct {
	log    *writer.Writer
	source Config
	// changed is told after each write of the tables that it has changed, and of what they were before.
	changed func(old, next map[string]*connector.TableState)

	writing sync.Mutex
	// tablesInState means that the log has the tables inside the state, as format 1 did. It needs writing.
	tablesInState bool

	mu      sync.RWMutex
	current state
	tables  map[string]connector.TableState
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
	tables := map[string]connector.TableState{}
	for name, encoded := range parts {
		own, detail := storedTable{}, s.source.NewTableDetail()
		if err := errors.Join(json.Unmarshal(encoded, &own), json.Unmarshal(encoded, detail)); err != nil {
			return fmt.Errorf("source %s: its stored state of table %s is malformed: %w", s.source.Name, name, err)
		}
		tables[name] = connector.TableState{Placement: own.Placement, Diverged: own.Diverged, Detail: detail}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.tables, s.tablesInState = stored.state, tables, stored.Format < stateFormat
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

func (s *stateStore) table(name string) (t connector.TableState, copied bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	t, copied = s.tables[name]
	return t, copied
}

func (s *stateStore) allTables() map[string]connector.TableState {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.tables)
}

// An edit is one change of a stateStore.
type edit struct {
	state
	store  *stateStore
	tables map[string]*connector.TableState // nil for one that goes
}

func (e *edit) put(name string, t connector.TableState) { e.tables[name] = &t }
func (e *edit) drop(name string)                        { e.tables[name] = nil }

// restart enters a phase with no tables and no halt.
func (e *edit) restart(next connector.Phase) {
	e.Phase, e.Halt = next, storedHalt{}
	for name := range e.store.allTables() {
		e.drop(name)
	}
}

// follow replaces the states that a survey began with. The stream may have marked some tables meanwhile, and those marks stay.
func (e *edit) follow(before map[string]connector.TableState, survey connector.Survey) {
	for name, was := range before {
		latest, _ := e.store.table(name)
		switch next := survey[name].State; {
		case next == nil:
			e.drop(name)
		case latest.Diverged == "" && !reflect.DeepEqual(was, *next):
			e.put(name, *next)
		}
	}
}

// write stores a change, all or none. No other write comes between the function's reads and that.
func (s *stateStore) write(change func(*edit)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	e := &edit{state: s.state(), store: s, tables: map[string]*connector.TableState{}}
	if s.tablesInState {
		for name, t := range s.allTables() {
			e.put(name, t)
		}
	}
	change(e)
	e.Format = stateFormat
	if e.state == s.state() && len(e.tables) == 0 {
		return nil
	}
	if err := s.commit(e); err != nil {
		return err
	}
	s.tablesInState = false
	s.changed(s.show(e), e.tables)
	return nil
}

func (s *stateStore) commit(e *edit) (err error) {
	parts := map[string][]byte{}
	parts[""], err = json.Marshal(e.state)
	for name, t := range e.tables {
		parts[name] = nil
		if t != nil && err == nil {
			parts[name], err = joinObjects(storedTable{t.Placement, t.Diverged}, t.Detail)
		}
	}
	if err != nil {
		return err
	}
	return s.log.SetSourceState(s.source.Name, parts)
}

// show makes an edit visible, and returns the tables' states that it replaced.
func (s *stateStore) show(e *edit) (old map[string]*connector.TableState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, old = e.state, map[string]*connector.TableState{}
	for name, t := range e.tables {
		if was, existed := s.tables[name]; existed {
			old[name] = &was
		}
		if t == nil {
			delete(s.tables, name)
		} else {
			s.tables[name] = *t
		}
	}
	return old
}

func (s *stateStore) diverge(name, cause string) error {
	return s.write(func(e *edit) {
		if t, copied := s.table(name); copied && t.Diverged == "" {
			t.Diverged = cause
			e.put(name, t)
		}
	})
}

// Stored is what a log has kept of a source.
type Stored struct {
	Phase  connector.Phase
	Tables map[string]connector.TableState
	// Halt is what would keep it from running, or nil.
	Halt error
}

// ReadStored changes nothing.
func ReadStored(log *writer.Writer, c Config) (Stored, error) {
	s := stateStore{log: log, source: c}
	err := s.load()
	return Stored{s.state().Phase, s.allTables(), c.storedHalt(s.state())}, err
}
