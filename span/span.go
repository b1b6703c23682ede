// Package span holds the values that move from a log to a store, and the rule that makes their
// delivery exactly once.
//
// A [Span] is a stretch of the log with every selected mutation in it. Only code that has just
// read that stretch makes one. All other code may only join touching spans, cut one at an entry or
// drop one, so a mistake in queueing can delay data but cannot lose or repeat it. [Judge] decides
// what a span means to a store at a given [Position].
//
// Entries stay protobuf-encoded and are read through iterators. Their bytes are immutable, so a
// store may keep the keys and values that it is given.
package span

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	"github.com/logplayer/logplayer/internal/base/wire"
)

// A Span is every selected mutation after From, up to and including To, by entry. A span with no
// entries is a progress marker.
type Span struct {
	from, to Position
	entries  []byte // well-formed; indexes rise, within (from, to]
	// chain, if set, holds the entries instead, in the pieces in which they came.
	chain   *[][]byte
	schemas Schemas
	// extended is false only if no entry is.
	extended bool
}

// New returns the span in which the transactions are the entries after a position. It copies them.
func New(after Position, timeline uint64, unixNano int64, transactions []Transaction) Span {
	s, size := Span{from: after, to: after}, 0
	for i := range transactions {
		size += wire.SizeEntry(after.index+uint64(i)+1, len(transactions[i].encoded))
	}
	s.entries = wire.Buffer(size)
	for i := range transactions {
		e := Entry{mutations: transactions[i].encoded}
		s.to.timeline, s.to.index = timeline, s.to.index+1
		s.entries = wire.AppendEntry(s.entries, s.to.index, timeline, unixNano, e.mutations)
		s.extended = s.extended || e.Extended()
	}
	return s
}

// Decode returns the span whose entries are the `entries` fields of a protobuf Span. It keeps
// the bytes, which must not change afterwards.
func Decode(from, to Position, entries []byte) (Span, error) {
	if !from.IsEmpty() && (from.log != to.log || from.selector != to.selector) {
		return Span{}, fmt.Errorf("a span cannot run from %v to %v", from, to)
	}
	last, extended := from.index, false
	r := wire.Read(entries)
	for r.Next() {
		if r.Tag != wire.SpanEntry {
			return Span{}, r.Unknown()
		}
		e := parseEntry(r.Bytes())
		if err := e.check(); err != nil {
			return Span{}, fmt.Errorf("the entry after %d: %w", last, err)
		}
		if e.index <= last || e.index > to.index {
			return Span{}, fmt.Errorf("entry %d cannot follow %d in a span that ends at %d", e.index, last, to.index)
		}
		last, extended = e.index, extended || e.Extended()
	}
	if err := r.Err(); err != nil {
		return Span{}, err
	}
	return Span{from: from, to: to, entries: entries, extended: extended}, nil
}

// Move returns the span of an operator's move. It has no entries, and alone among spans it says
// nothing of the log: to may lie anywhere, even before from or in another log. Never judge one.
func Move(from, to Position) Span { return Span{from: from, to: to} }

// From returns the position that a store must have to apply the span.
func (s Span) From() Position { return s.from }

// To returns the position that a store has after applying the span.
func (s Span) To() Position { return s.to }

// Schemas returns a set with at least those that the span's mutations name.
func (s Span) Schemas() Schemas { return s.schemas }

// WithSchemas returns the span with another set of schemas.
func (s Span) WithSchemas(schemas Schemas) Span {
	s.schemas = schemas
	return s
}

// Extended reports whether any entry may be Extended, without looking at them.
func (s Span) Extended() bool { return s.extended }

// Bytes returns the entries in the form that Decode reads. It must not be changed.
func (s Span) Bytes() []byte {
	if s.chain != nil {
		return bytes.Join(*s.chain, nil) // which, unlike make, does not clear the memory first
	}
	return slices.Clip(s.entries)
}

// Size returns the length of Bytes, which may have to copy them.
func (s Span) Size() (size int) {
	if s.chain == nil {
		return len(s.entries)
	}
	for _, piece := range *s.chain {
		size += len(piece)
	}
	return size
}

// AppendPieces appends slices that together are Bytes. It copies none of them, and they must not be changed.
func (s Span) AppendPieces(pieces [][]byte) [][]byte {
	if s.chain != nil {
		return append(pieces, *s.chain...)
	}
	return append(pieces, slices.Clip(s.entries))
}

func (s Span) pieces() [][]byte {
	if s.chain != nil {
		return *s.chain
	}
	return [][]byte{s.entries}
}

// Entries yields the entries in order, without allocating.
func (s Span) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for _, piece := range s.pieces() {
			for r := wire.Read(piece); r.Next(); {
				e := parseEntry(r.Bytes())
				e.schemas = s.schemas
				if !yield(e) {
					return
				}
			}
		}
	}
}

// String describes the span for people.
func (s Span) String() string { return fmt.Sprintf("(%d,%d]", s.from.index, s.to.index) }

// Cut splits the span after its last entry whose index is at most the given one. If there is no
// such entry, head runs from From to From and tail is the whole span.
func (s Span) Cut(index uint64) (head, tail Span) {
	entries, at, size := s.Bytes(), s.from, 0
	for r := wire.Read(entries); r.Next(); size += len(r.Field()) {
		e := parseEntry(r.Bytes())
		if e.index > index {
			break
		}
		at = Position{s.to.log, e.timeline, e.index, s.to.selector}
	}
	return Span{s.from, at, entries[:size], nil, s.schemas, s.extended}, Span{at, s.to, entries[size:], nil, s.schemas, s.extended}
}

// Join returns one span for the first of the spans and as many of the following as touch, and
// how many that is.
func Join(spans []Span) (joined Span, n int) {
	joined, n = Chain(spans)
	joined.entries, joined.chain = joined.Bytes(), nil
	return joined, n
}

// Chain is Join with no copy, for a span that will be read through Entries or AppendPieces.
func Chain(spans []Span) (chained Span, n int) {
	if len(spans) == 0 {
		return Span{}, 0
	}
	chained = spans[0]
	for n = 1; n < len(spans) && spans[n].from == chained.to; n++ {
		chained.to, chained.schemas = spans[n].to, chained.schemas.union(spans[n].schemas)
		chained.extended = chained.extended || spans[n].extended
	}
	if n > 1 {
		pieces := make([][]byte, 0, n)
		for _, s := range spans[:n] {
			pieces = s.AppendPieces(pieces)
		}
		chained.entries, chained.chain = nil, &pieces
	}
	return chained, n
}
