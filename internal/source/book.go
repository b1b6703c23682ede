package source

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"github.com/logplayer/logplayer/internal/logservice"
)

// stateFormat is that of a source's state and of its checkpoint. docs/log-format.md lays them out.
const stateFormat = 2

// A state is what the log keeps of a source beside its checkpoint and its tables.
type state struct {
	Format int `json:"format"`
	// Epoch rises when the source starts over. A checkpoint of another epoch counts for nothing.
	Epoch uint64     `json:"epoch"`
	Phase phase      `json:"phase"`
	Halt  storedHalt `json:"halt,omitzero"`
}

// A storedHalt is a break in the source's history that the server may stop showing, as when its WAL
// grows past the checkpoint again. It stands until the source starts over, or is given another URL.
type storedHalt struct {
	URL   string `json:"url"`
	Cause string `json:"cause"`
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
	// MoneyScale is how many decimals its amounts of money have. Without it they are the C locale's text.
	MoneyScale *int `json:"money_scale,omitempty"`
	// Retired are the columns dropped since the copy. Targets still have their values.
	Retired []string `json:"retired,omitempty"`
	// Diverged is why targets may differ from the table. Its changes still flow, as far as they can.
	Diverged string `json:"diverged,omitempty"`
}

// A book is a source's state and pages, and shows only what is durable. Each page is stored by itself,
// so that a change costs the same however many tables there are.
type book struct {
	log  *logservice.Writer
	name string
	// changed is told after each write of the pages that it has put, and of what they were before.
	changed func(old, next map[string]*page)

	writing sync.Mutex
	// unsplit means that the log has the pages inside the state, as format 1 did. It needs writing.
	unsplit bool

	mu      sync.RWMutex
	current state
	pages   map[string]page
}

func (b *book) load() error {
	var stored struct {
		state
		Tables map[string]page `json:"tables"`
	}
	stored.Tables = map[string]page{}
	parts := b.log.SourceState(b.name)
	if own := parts[""]; own != nil {
		if err := decode("state", own, &stored); err != nil {
			return fmt.Errorf("source %s: %w", b.name, err)
		}
	}
	delete(parts, "")
	for table, encoded := range parts {
		var p page
		if err := json.Unmarshal(encoded, &p); err != nil {
			return fmt.Errorf("source %s: its stored state of table %s is malformed: %w", b.name, table, err)
		}
		stored.Tables[table] = p
	}
	b.writing.Lock()
	defer b.writing.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current, b.pages, b.unsplit = stored.state, stored.Tables, stored.Format < stateFormat
	return nil
}

func decode(what string, stored []byte, into any) error {
	var head struct{ Format int }
	if err := json.Unmarshal(stored, &head); err == nil && (head.Format < 1 || head.Format > stateFormat) {
		return fmt.Errorf("its stored %s has format %d, and this release reads formats up to %d. Use the release that wrote it", what, head.Format, stateFormat)
	}
	if err := json.Unmarshal(stored, into); err != nil {
		return fmt.Errorf("its stored %s is malformed: %w", what, err)
	}
	return nil
}

func (b *book) read() state {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.current
}

// page returns a table's page, whose insides must not be changed.
func (b *book) page(table string) (p page, copied bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	p, copied = b.pages[table]
	return p, copied
}

func (b *book) allPages() map[string]page {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return maps.Clone(b.pages)
}

// An edit is one change of a book.
type edit struct {
	state
	book  *book
	pages map[string]*page // nil for one that goes
}

func (e *edit) put(table string, p page) { e.pages[table] = &p }
func (e *edit) drop(table string)        { e.pages[table] = nil }

// restart enters a phase with no tables and no halt.
func (e *edit) restart(next phase) {
	e.Phase, e.Halt = next, storedHalt{}
	for table := range e.book.allPages() {
		e.drop(table)
	}
}

// write stores a change, all or none. No other write comes between the function's reads and that.
func (b *book) write(change func(*edit)) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	e := &edit{state: b.read(), book: b, pages: map[string]*page{}}
	if b.unsplit {
		for table, p := range b.allPages() {
			e.put(table, p)
		}
	}
	change(e)
	e.Format = stateFormat
	if e.state == b.read() && len(e.pages) == 0 {
		return nil
	}
	if err := b.store(e); err != nil {
		return err
	}
	b.unsplit = false
	b.changed(b.apply(e), e.pages)
	return nil
}

func (b *book) store(e *edit) (err error) {
	parts := map[string][]byte{}
	parts[""], err = json.Marshal(e.state)
	for table, p := range e.pages {
		parts[table] = nil
		if p != nil && err == nil {
			parts[table], err = json.Marshal(p)
		}
	}
	if err != nil {
		return err
	}
	return b.log.SetSourceState(b.name, parts)
}

// apply shows an edit, and returns the pages that it replaced.
func (b *book) apply(e *edit) (old map[string]*page) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current, old = e.state, map[string]*page{}
	for table, p := range e.pages {
		if was, existed := b.pages[table]; existed {
			old[table] = &was
		}
		if p == nil {
			delete(b.pages, table)
		} else {
			b.pages[table] = *p
		}
	}
	return old
}

// diverge marks a table, unless it has a cause already.
func (b *book) diverge(table, why string) error {
	return b.write(func(e *edit) {
		if p, copied := b.page(table); copied && p.Diverged == "" {
			p.Diverged = why
			e.put(table, p)
		}
	})
}
