package span

import (
	"bytes"
	"slices"

	"github.com/logplayer/logplayer/internal/base/wire"
)

// A Builder makes a span out of some of the mutations of another. Whoever uses one vouches that
// it was given every mutation that the new span's selector takes. The zero Builder is ready.
type Builder struct {
	entries []pickedEntry
	// parts has for each entry a place for its head, and then runs of neighbouring mutations,
	// which are still in the span that they were read from.
	parts   [][]byte
	heads   []byte
	schemas Schemas
}

type pickedEntry struct {
	index, timeline uint64
	unixNano        int64
	head, size      int // its place in parts, and the size of its mutations
}

// Add adds a mutation of e. Calls must come in the log's order.
func (b *Builder) Add(e Entry, m Mutation) {
	if m.encoded == nil {
		m.encoded = m.appendTo(nil, m.ordinal)
	}
	if len(b.entries) == 0 || b.entries[len(b.entries)-1].index != e.index {
		b.entries = append(b.entries, pickedEntry{e.index, e.timeline, e.unixNano, len(b.parts), len(m.encoded)})
		b.parts, b.schemas = append(b.parts, nil), b.schemas.union(e.schemas)
		if marks := e.marks(); len(marks) > 0 {
			b.parts = append(b.parts, marks)
			b.entries[len(b.entries)-1].size += len(marks)
		}
		b.parts = append(b.parts, m.encoded)
		return
	}
	b.entries[len(b.entries)-1].size += len(m.encoded)
	if run, ok := wire.Extend(b.parts[len(b.parts)-1], m.encoded); ok {
		b.parts[len(b.parts)-1] = run
	} else {
		b.parts = append(b.parts, m.encoded)
	}
}

// Span copies what was added into a span, with one allocation, and empties the builder. The
// entries must lie within (from, to].
func (b *Builder) Span(from, to Position) Span {
	b.heads = slices.Grow(b.heads, len(b.entries)*wire.MaxEntryHead)
	for _, e := range b.entries {
		start := len(b.heads)
		b.heads = wire.AppendEntryHead(b.heads, e.index, e.timeline, e.unixNano, e.size)
		b.parts[e.head] = b.heads[start:]
	}
	s := Span{from: from, to: to, schemas: b.schemas, entries: bytes.Join(b.parts, nil)} // which, unlike make, does not clear the memory first
	*b = Builder{entries: recycle(b.entries), parts: recycle(b.parts), heads: recycle(b.heads)}
	return s
}

// recycle empties a slice for reuse, and lets go of what it pointed to. It does not keep one that
// a rare large span has grown.
func recycle[T any](s []T) []T {
	if cap(s) > 1<<16 {
		return nil
	}
	clear(s)
	return s[:0]
}
