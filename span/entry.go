package span

import (
	"iter"
	"time"

	"github.com/logplayer/logplayer/internal/wire"
)

// An Entry is one transaction in the log. In a span it holds only the selected mutations.
type Entry struct {
	index     uint64
	timeline  uint64
	unixNano  int64
	mutations []byte // fields of an Entry message; those that are not mutations are passed over
}

// Index returns the entry's place in the log. Indexes start at 1 and rise; they may have holes.
func (e Entry) Index() uint64 { return e.index }

// Time returns when the log took the entry, by the log's clock.
func (e Entry) Time() time.Time { return time.Unix(0, e.unixNano) }

// Mutations yields the mutations in order, without allocating.
func (e Entry) Mutations() iter.Seq[Mutation] {
	return func(yield func(Mutation) bool) {
		var m Mutation
		for r := wire.Read(e.mutations); r.Next(); {
			if r.Tag != wire.Mutation {
				continue
			}
			_ = m.decode(&r, false) // Decode has checked it
			if !yield(m) {
				return
			}
		}
	}
}

// decode fills e from an Entry message. It stops early once it has the three fields of the head,
// so that stepping over an entry does not cost a step for each mutation.
func (e *Entry) decode(message []byte) {
	*e = Entry{mutations: message}
	const all = 0b111
	seen := 0
	for r := wire.Read(message); seen != all && r.Next(); {
		switch r.Tag {
		case wire.EntryIndex:
			e.index, seen = r.Uint, seen|0b001
		case wire.EntryTimeline:
			e.timeline, seen = r.Uint, seen|0b010
		case wire.EntryTime:
			e.unixNano, seen = int64(r.Uint), seen|0b100
		}
	}
}

// check makes sure that Mutations will meet no malformed bytes.
func (e *Entry) check() error {
	r := wire.Read(e.mutations)
	for r.Next() {
		if r.Tag != wire.Mutation {
			continue
		}
		inner := wire.Read(r.Bytes)
		for inner.Next() {
		}
		if err := inner.Err(); err != nil {
			return err
		}
	}
	return r.Err()
}
