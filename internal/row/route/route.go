// Package route finds the selectors that match a mutation. Its cost grows with the number of selectors that match,
// and not with the total number, so that a log can feed many targets.
package route

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/span"
)

// maxTables limits the cache of tables. When it is full it is cleared, and each table costs one more pass over the
// selectors.
const maxTables = 4096

type router struct {
	selectors   []span.Selector
	tables      map[string]*table
	last        *table // neighbouring mutations mostly share their table
	found       []int
	onUnmatched func(table string) // may be nil
}

// A table lists the selectors that match one table name.
type table struct {
	name          string
	all           []int
	whole         []int // those that take every partition
	partitionSets []partitionSet
}

// A partitionSet lists, by partition, the selectors that divide a table into n partitions.
type partitionSet struct {
	n          uint64
	partitions map[uint64][]int
	dense      [][]int // the same, if n is small
}

// densePartitions is how many partitions are looked up in a slice. A selector may name any number.
const densePartitions = 128

func (s *partitionSet) add(partition uint64, selector int) {
	s.partitions[partition] = append(s.partitions[partition], selector)
	if s.n <= densePartitions {
		s.dense = append(s.dense, make([][]int, int(s.n)-len(s.dense))...)
		s.dense[partition] = s.partitions[partition]
	}
}

func (s *partitionSet) of(place uint64) []int {
	if s.dense != nil {
		return s.dense[place%s.n]
	}
	return s.partitions[place%s.n]
}

func newRouter(selectors []span.Selector) *router {
	return &router{selectors: selectors, tables: map[string]*table{}}
}

// route returns the indexes of the selectors that take a mutation of e. The result is valid until the next call.
func (r *router) route(e span.Entry, m *span.Mutation) []int {
	if r.last == nil || r.last.name != m.Table() {
		r.last = r.table(m.Table())
	}
	t := r.last
	if len(t.partitionSets) == 0 {
		return t.all
	}
	p, all := span.Place(e, *m)
	if all {
		return t.all
	}
	if s := &t.partitionSets[0]; len(t.partitionSets) == 1 && t.whole == nil {
		return s.of(p)
	}
	r.found = append(r.found[:0], t.whole...)
	for _, s := range t.partitionSets {
		r.found = append(r.found, s.of(p)...)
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
	for index, selector := range r.selectors {
		if !selector.TakesTable(name) {
			continue
		}
		t.all = append(t.all, index)
		i, n := selector.Partition()
		if n == 0 {
			t.whole = append(t.whole, index)
			continue
		}
		at := slices.IndexFunc(t.partitionSets, func(s partitionSet) bool { return s.n == uint64(n) })
		if at < 0 {
			at = len(t.partitionSets)
			t.partitionSets = append(t.partitionSets, partitionSet{n: uint64(n), partitions: map[uint64][]int{}})
		}
		t.partitionSets[at].add(uint64(i), index)
	}
	if t.all == nil && r.onUnmatched != nil {
		r.onUnmatched(t.name)
	}
	r.tables[t.name] = t
	return t
}

// Filter returns a function that reduces a span of the whole log to what any of the selectors takes. With no
// selectors it keeps everything. The function is not safe for concurrent use.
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
	var fingerprints []uint64
	for _, s := range selectors {
		fingerprints = append(fingerprints, s.Fingerprint())
	}
	slices.Sort(fingerprints)
	fingerprints = slices.Compact(fingerprints)
	switch {
	case len(fingerprints) == 0:
		return 0
	case len(fingerprints) == 1 || fingerprints[0] == 0:
		return fingerprints[0]
	}
	var b []byte
	for _, p := range fingerprints {
		b = binary.BigEndian.AppendUint64(b, p)
	}
	return xxhash.Sum64(b)
}
