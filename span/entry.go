package span

import (
	"iter"
	"time"

	"github.com/logplayer/logplayer/internal/base/wire"
)

// An Entry is one transaction in the log. In a span it holds only the selected mutations.
type Entry struct {
	index     uint64
	timeline  uint64
	unixNano  int64
	mutations []byte // fields of an Entry message; those that are not mutations are passed over
	schemas   Schemas
}

// Index returns the entry's place in the log. Indexes start at 1 and rise; they may have holes.
func (e Entry) Index() uint64 { return e.index }

// Timeline returns the id of the run of the log that wrote the entry. See Position.Timeline.
func (e Entry) Timeline() uint64 { return e.timeline }

// Time returns when the log took the entry, by the log's clock.
func (e Entry) Time() time.Time { return time.Unix(0, e.unixNano) }

// Part returns 0 for a whole transaction. A source cuts one that is too large for an entry into
// parts, numbered from 1. Other producers' entries may lie between them.
func (e Entry) Part() (number int, last bool) {
	for r := wire.Read(e.mutations); r.Next(); {
		if r.Tag == tagPart {
			number = int(r.Uint)
		}
		last = last || r.Tag == tagLastPart && r.Uint != 0
	}
	return number, last
}

// Extended reports whether the whole entry has more than the four basic ops: an alter, a mutation during a copy,
// a partial put or a piece.
func (e Entry) Extended() bool {
	return len(e.mutations) > 0 && wire.Tag(e.mutations[0]) != wire.Mutation && e.isMarkedExtended()
}

func (e *Entry) isMarkedExtended() bool {
	for r := wire.Read(e.mutations); r.Next() && r.Tag != wire.Mutation; {
		if r.Tag == tagExtended {
			return r.Uint != 0
		}
	}
	return false
}

// marks returns the fields that the log writes before the mutations.
func (e *Entry) marks() []byte {
	size := 0
	if len(e.mutations) > 0 && (wire.Tag(e.mutations[0]) == tagPart || wire.Tag(e.mutations[0]) == tagExtended) {
		for r := wire.Read(e.mutations); r.Next() && r.Tag != wire.Mutation; {
			size += len(r.Field())
		}
	}
	return e.mutations[:size:size]
}

// Schema returns the schema of one of the entry's mutations, if it has one.
func (e Entry) Schema(m Mutation) (Schema, bool) { return e.schemas.Get(m.schema) }

// Mutations yields the mutations in order, without allocating.
func (e Entry) Mutations() iter.Seq[Mutation] {
	return func(yield func(Mutation) bool) {
		r := wire.Read(e.mutations)
		for r.Next() {
			if r.Tag != wire.Mutation {
				continue
			}
			var m Mutation
			_, _ = m.decode(&r, false) // Decode has checked it
			if !yield(m) {
				return
			}
		}
	}
}

// parseEntry reads an Entry message. For the log's own spelling, it does not step over the mutations.
func parseEntry(message []byte) Entry {
	if index, timeline, unixNano, mutations, ok := wire.ReadEntryHead(message); ok {
		return Entry{index: index, timeline: timeline, unixNano: unixNano, mutations: mutations}
	}
	e := Entry{mutations: message}
	for r := wire.Read(message); r.Next(); {
		switch r.Tag {
		case wire.EntryIndex:
			e.index = r.Uint
		case wire.EntryTimeline:
			e.timeline = r.Uint
		case wire.EntryTime:
			e.unixNano = int64(r.Uint)
		}
	}
	return e
}

// check makes sure that Mutations will meet no malformed bytes.
func (e *Entry) check() error {
	r := wire.Read(e.mutations)
	for r.Next() {
		if r.Tag != wire.Mutation {
			continue
		}
		if err := wire.Check(r.Bytes()); err != nil {
			return err
		}
	}
	return r.Err()
}
