// Package route finds the selectors that take a mutation, at a cost that grows with how many do
// and not with how many there are.
package route

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/span"
)

// maxTables bounds the cache. Past it, a table costs one pass over the selectors again.
const maxTables = 4096

type router struct {
	selectors []span.Selector
	tables    map[string]*table
	last      *table // neighbouring mutations mostly share their table
	found     []int
	untaken   func(table string) // may be nil
}

// A table lists the selectors that match one table name.
type table struct {
	name    string
	all     []int
	whole   []int // those that take every partition
	spreads []spread
}

// A spread lists the selectors that take one partition of n.
type spread struct {
	n          uint64
	partitions map[uint64][]int
}

func newRouter(selectors []span.Selector) *router {
	return &router{selectors: selectors, tables: map[string]*table{}}
}

// route returns the places in the list of the selectors that take a mutation of e. The result is
// good until the next call.
func (r *router) route(e span.Entry, m *span.Mutation) []int {
	if r.last == nil || r.last.name != m.Table() {
		r.last = r.table(m.Table())
	}
	t := r.last
	if len(t.spreads) == 0 {
		return t.all
	}
	p, all := span.Place(e, *m)
	if all {
		return t.all
	}
	r.found = append(r.found[:0], t.whole...)
	for _, s := range t.spreads {
		r.found = append(r.found, s.partitions[p%s.n]...)
	}
	return r.found
}

func (r *router) table(name string) *table {
	if t, ok := r.tables[name]; ok {
		return t
	}
	if len(r.tables) >= maxTables {
		clear(r.tables)
	}
	t := &table{name: strings.Clone(name)} // name points into a span, which must not be kept
	for place, selector := range r.selectors {
		if !selector.TakesTable(name) {
			continue
		}
		t.all = append(t.all, place)
		i, n := selector.Partition()
		if n == 0 {
			t.whole = append(t.whole, place)
			continue
		}
		at := slices.IndexFunc(t.spreads, func(s spread) bool { return s.n == uint64(n) })
		if at < 0 {
			at, t.spreads = len(t.spreads), append(t.spreads, spread{uint64(n), map[uint64][]int{}})
		}
		t.spreads[at].partitions[uint64(i)] = append(t.spreads[at].partitions[uint64(i)], place)
	}
	if t.all == nil && r.untaken != nil {
		r.untaken(t.name)
	}
	r.tables[t.name] = t
	return t
}

// Filter returns a function that keeps, of a span of the whole log, what any of the selectors
// takes. No selectors take everything. The function is for one goroutine.
func Filter(selectors []span.Selector) func(span.Span) span.Span {
	fingerprint := union(selectors)
	if fingerprint == 0 {
		return func(s span.Span) span.Span { return s }
	}
	router := newRouter(selectors)
	var builder span.Builder
	return func(s span.Span) span.Span {
		for e := range s.Entries() {
			for m := range e.Mutations() {
				if len(router.route(e, &m)) > 0 {
					builder.Add(e, m)
				}
			}
		}
		return builder.Span(s.From().Under(fingerprint), s.To().Under(fingerprint))
	}
}

// union returns the fingerprint of what the selectors take together.
func union(selectors []span.Selector) uint64 {
	var prints []uint64
	for _, s := range selectors {
		prints = append(prints, s.Fingerprint())
	}
	slices.Sort(prints)
	prints = slices.Compact(prints)
	switch {
	case len(prints) == 0:
		return 0
	case len(prints) == 1 || prints[0] == 0:
		return prints[0]
	}
	var b []byte
	for _, p := range prints {
		b = binary.BigEndian.AppendUint64(b, p)
	}
	return xxhash.Sum64(b)
}
