package span

import "github.com/logplayer/logplayer/internal/wire"

// A Builder makes a span out of some of the mutations of another. Whoever uses one vouches that
// it was given every mutation that the new span's selector takes. The zero Builder is ready.
type Builder struct {
	entries []pickedEntry
	runs    [][]byte // neighbouring mutations, still in the span that they were read from
	size    int      // at least that of the span to be
}

type pickedEntry struct {
	index, timeline uint64
	unixNano        int64
	runs, size      int
}

// Add adds a mutation of e. Calls must come in the log's order.
func (b *Builder) Add(e Entry, m Mutation) {
	if m.encoded == nil {
		m.encoded = m.appendTo(nil, m.ordinal)
	}
	if len(b.entries) == 0 || b.entries[len(b.entries)-1].index != e.index {
		b.entries = append(b.entries, pickedEntry{index: e.index, timeline: e.timeline, unixNano: e.unixNano})
		b.size += wire.MaxEntryHead
	}
	picked := &b.entries[len(b.entries)-1]
	picked.size += len(m.encoded)
	b.size += len(m.encoded)
	if picked.runs > 0 {
		if run, ok := wire.Extend(b.runs[len(b.runs)-1], m.encoded); ok {
			b.runs[len(b.runs)-1] = run
			return
		}
	}
	b.runs = append(b.runs, m.encoded)
	picked.runs++
}

// Span copies what was added into a span, with one allocation, and empties the builder. The
// entries must lie within (from, to].
func (b *Builder) Span(from, to Position) Span {
	s := Span{from, to, make([]byte, 0, b.size)}
	runs := b.runs
	for _, e := range b.entries {
		s.entries = wire.AppendEntryHead(s.entries, e.index, e.timeline, e.unixNano, e.size)
		for _, run := range runs[:e.runs] {
			s.entries = append(s.entries, run...)
		}
		runs = runs[e.runs:]
	}
	*b = Builder{entries: recycle(b.entries), runs: recycle(b.runs)}
	return s
}

// recycle empties a slice for reuse, and lets go of what it pointed to. It does not keep one that
// a rare large span has grown.
func recycle[T any](s []T) []T {
	if cap(s) > 1<<15 {
		return nil
	}
	clear(s)
	return s[:0]
}
