package span

import (
	"github.com/logplayer/logplayer/internal/base/wire"
)

// A Builder makes a span out of some of the mutations of another. Whoever uses one vouches that
// it was given every mutation that the new span's selector takes. The zero Builder is ready.
type Builder struct {
	// runs are neighbouring mutations, which are still in the span that they were read from.
	runs     [][]byte
	entries  []pickedEntry
	schemas  Schemas
	extended bool
}

type pickedEntry struct {
	index, timeline uint64
	unixNano        int64
	runs, size      int // how many of the runs are its own, and their size
}

// Add adds a mutation of e. Calls must come in the log's order.
func (b *Builder) Add(e Entry, m Mutation) {
	encoded := m.encoded
	if encoded == nil {
		encoded = m.appendTo(nil, m.ordinal)
	}
	if n := len(b.entries); n > 0 && b.entries[n-1].index == e.index {
		last := &b.entries[n-1]
		last.size += len(encoded)
		if run, ok := wire.Extend(b.runs[len(b.runs)-1], encoded); ok {
			b.runs[len(b.runs)-1] = run
		} else {
			b.runs, last.runs = append(b.runs, encoded), last.runs+1
		}
		return
	}
	picked := pickedEntry{e.index, e.timeline, e.unixNano, 1, len(encoded)}
	if b.schemas != e.schemas {
		b.schemas = b.schemas.union(e.schemas)
	}
	if marks := e.marks(); len(marks) > 0 {
		b.runs, b.extended = append(b.runs, marks), b.extended || e.Extended()
		picked.runs, picked.size = 2, picked.size+len(marks)
	}
	b.entries, b.runs = append(b.entries, picked), append(b.runs, encoded)
}

// Span copies what was added into a span, with one allocation, and empties the builder. The
// entries must lie within (from, to].
func (b *Builder) Span(from, to Position) Span {
	size := 0
	for i := range b.entries {
		size += wire.SizeEntry(b.entries[i].index, b.entries[i].size)
	}
	var entries []byte
	if size > 0 {
		entries = wire.Buffer(size)
	}
	runs := b.runs
	for i := range b.entries {
		e := &b.entries[i]
		entries = wire.AppendEntryHead(entries, e.index, e.timeline, e.unixNano, e.size)
		for _, run := range runs[:e.runs] {
			entries = append(entries, run...)
		}
		runs = runs[e.runs:]
	}
	return b.finish(from, to, entries)
}

// SpanOf is Span for a builder whose mutations all came from one span. If it has the whole of that, it copies nothing.
func (b *Builder) SpanOf(source Span, from, to Position) Span {
	if b.hasAllOf(source) {
		return b.finish(from, to, source.Bytes())
	}
	return b.Span(from, to)
}

func (b *Builder) hasAllOf(source Span) bool {
	picked := b.entries
	for e := range source.Entries() {
		if len(picked) == 0 || picked[0].index != e.index || picked[0].size != len(e.mutations) {
			return false
		}
		picked = picked[1:]
	}
	return true
}

func (b *Builder) finish(from, to Position, entries []byte) Span {
	s := Span{from: from, to: to, entries: entries, schemas: b.schemas, extended: b.extended}
	*b = Builder{entries: recycle(b.entries), runs: recycle(b.runs)}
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
