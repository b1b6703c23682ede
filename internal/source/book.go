package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/logservice"
)

const stateFormat = 1

// A state is what the log keeps of a source beside its checkpoint. docs/log-format.md lays it out.
type state struct {
	Format int `json:"format"`
	// Epoch rises when the source starts over. A checkpoint of another epoch counts for nothing.
	Epoch  uint64          `json:"epoch"`
	Phase  phase           `json:"phase"`
	Tables map[string]page `json:"tables"`
}

type phase string

const (
	// fresh has touched nothing, so a slot with its name is another's.
	fresh phase = ""
	// creating may have made a slot, and has taken nothing from it.
	creating  phase = "creating"
	following phase = "following"
	dropped   phase = "dropped"
)

// A page is a table whose copy is in the log. One that has none is still to be copied.
type page struct {
	Placement Placement `json:"placement"`
	Shape     shape     `json:"shape"`
	// Retired are the columns dropped since the copy. Targets still have their values.
	Retired []string `json:"retired,omitempty"`
	// Diverged is why targets may differ from the table. Its changes still flow, as far as they can.
	Diverged string `json:"diverged,omitempty"`
}

// A book is a state that is always durable.
type book struct {
	log     *logservice.Writer
	name    string
	changed func(old, next *state)

	mu    sync.Mutex // for writers
	state atomic.Pointer[state]
}

func (b *book) load() error {
	s := &state{Format: stateFormat}
	if stored := b.log.SourceState(b.name); stored != nil {
		if err := decode("state", stored, stateFormat, s); err != nil {
			return fmt.Errorf("source %s: %w", b.name, err)
		}
	}
	b.state.Store(s)
	return nil
}

func decode(what string, stored []byte, format int, into any) error {
	var head struct{ Format int }
	if err := json.Unmarshal(stored, &head); err == nil && head.Format != format {
		return fmt.Errorf("its stored %s has format %d, and this release reads format %d. Use the release that wrote it", what, head.Format, format)
	}
	if err := json.Unmarshal(stored, into); err != nil {
		return fmt.Errorf("its stored %s is malformed: %w", what, err)
	}
	return nil
}

// read returns the state, which must not be changed.
func (b *book) read() *state { return b.state.Load() }

// write stores a change, if it is one. The function must replace pages, and not change their insides.
func (b *book) write(change func(*state)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.read()
	next := *old
	next.Tables = map[string]page{}
	maps.Copy(next.Tables, old.Tables)
	change(&next)
	encoded, err := json.Marshal(next)
	if err != nil || bytes.Equal(encoded, b.log.SourceState(b.name)) {
		return err
	}
	if err := b.log.SetSourceState(b.name, encoded); err != nil {
		return err
	}
	b.state.Store(&next)
	b.changed(old, &next)
	return nil
}

// diverge marks a table, unless it has a cause already.
func (b *book) diverge(name, why string) error {
	if b.read().Tables[name].Diverged != "" {
		return nil
	}
	return b.write(func(s *state) {
		if p, ok := s.Tables[name]; ok && p.Diverged == "" {
			p.Diverged = why
			s.Tables[name] = p
		}
	})
}
