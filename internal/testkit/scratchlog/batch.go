// Package scratchlog makes up spans for checking a store, and knows what the store should then
// hold. The conformance kit and check-shard share it.
//
// No two records have the same key, even in spans that claim the same place in the log. So a span
// that should have been refused leaves a trace, even in a store where a second put changes nothing.
package scratchlog

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/span"
)

// Table is the table that Put writes to.
const Table = "shardtest"

// LargePadding makes an entry nearly as large as a log takes, with room for the rest of a record.
const LargePadding = limit.Entry - 4<<10

// Put is the usual form of a record.
func Put(key, padding string) span.Mutation {
	return span.Put(Table, []byte(key), []byte(`{"key":"`+key+`","padding":"`+padding+`"}`))
}

// A Record is one mutation that was made up.
type Record struct {
	Index uint64
	Key   string
	Value []byte
}

// A Batch is a span and the records in it.
type Batch struct {
	span.Span
	Records []Record
}

// Within returns the records of the entries in (after, to].
func (b Batch) Within(after, to uint64) (records []Record) {
	for _, r := range b.Records {
		if after < r.Index && r.Index <= to {
			records = append(records, r)
		}
	}
	return records
}

// An Entry describes an entry to make up.
type Entry struct {
	Records int
	Padding int             // bytes in each record
	Then    []span.Mutation // after the records; the ledger does not follow their effects
}

// Small describes n entries of two records each.
func Small(n int) []Entry {
	entries := make([]Entry, n)
	for i := range entries {
		entries[i].Records = 2
	}
	return entries
}

// Next returns a span that goes on from a position, with one index for each entry.
func (l *Ledger) Next(from span.Position, entries ...Entry) Batch {
	return l.Between(from, Ahead(from, uint64(len(entries))), entries...)
}

// Between returns a span whose entries have the last indexes before to. It panics if they do not
// fit there, or if the log would not take one of their mutations.
func (l *Ledger) Between(from, to span.Position, entries ...Entry) Batch {
	var b Batch
	var encoded []byte
	index := to.Index() - uint64(len(entries))
	for _, e := range entries {
		index++
		var mutations []span.Mutation
		for range e.Records {
			key := fmt.Sprintf("%s%d", l.prefix, len(l.made)+1)
			m := l.mutation(key, strings.Repeat("x", e.Padding))
			r := Record{index, key, m.Value()}
			mutations, b.Records, l.made = append(mutations, m), append(b.Records, r), append(l.made, r)
		}
		t := must(span.NewTransaction(append(mutations, e.Then...)...))
		encoded = wire.AppendEntry(encoded, index, to.Timeline(), time.Now().UnixNano(), t.Bytes())
	}
	b.Span = must(span.Decode(from, to, encoded))
	return b
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Errorf("cannot make up a span: %w", err))
	}
	return value
}

// newID sets the top bit, which a store that keeps ids as signed or floating numbers gets wrong.
func newID() uint64 { return rand.Uint64() | 1<<63 | 1 }

// Ahead returns the position n entries later. After the empty position, that is in a new log.
func Ahead(p span.Position, n uint64) span.Position {
	if p.IsEmpty() {
		return span.NewPosition(newID(), newID(), n, newID())
	}
	return At(p, p.Index()+n)
}

// At returns the position with another index.
func At(p span.Position, index uint64) span.Position {
	return span.NewPosition(p.LogID(), p.Timeline(), index, p.Selector())
}

// Forked returns the position on another timeline.
func Forked(p span.Position) span.Position {
	return span.NewPosition(p.LogID(), newID(), p.Index(), p.Selector())
}

// A Stranger differs from some position in one part other than its index.
type Stranger struct {
	span.Position
	Part string
}

// Strangers returns the three that a position has.
func Strangers(p span.Position) []Stranger {
	return []Stranger{
		{span.NewPosition(newID(), p.Timeline(), p.Index(), p.Selector()), "log id"},
		{Forked(p), "timeline"},
		{p.Under(newID()), "selector"},
	}
}
