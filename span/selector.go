package span

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// A Selector says which mutations a target gets: those of some tables, in one partition. The
// zero Selector takes the whole log.
type Selector struct {
	tables []string // sorted and distinct; none means every table
	wild   []string // those of them that have a *
	i, n   uint32   // partition i of n; both 0 for all partitions
}

// NewSelector returns the selector for partition i of n of the tables that match any pattern. In
// a pattern, * matches any run of characters. No patterns mean every table, and 0 of 0 means all
// partitions.
func NewSelector(tables []string, i, n uint32) (Selector, error) {
	if i >= n && i != 0 {
		return Selector{}, fmt.Errorf("there is no partition %d/%d: partitions count from 0", i, n)
	}
	if slices.Contains(tables, "") {
		return Selector{}, errors.New("a table pattern is empty")
	}
	var s Selector
	if !slices.Contains(tables, "*") {
		s.tables = slices.Compact(slices.Sorted(slices.Values(tables)))
	}
	for _, pattern := range s.tables {
		if strings.Contains(pattern, "*") {
			s.wild = append(s.wild, pattern)
		}
	}
	if n > 1 {
		s.i, s.n = i, n
	}
	return s, nil
}

// Tables returns the table patterns, or none for every table.
func (s Selector) Tables() []string { return slices.Clone(s.tables) }

// Partition returns the partition, or 0 of 0 for all of them.
func (s Selector) Partition() (i, n uint32) { return s.i, s.n }

// Fingerprint identifies the selector in a position. It is 0 for the whole log.
func (s Selector) Fingerprint() uint64 {
	if len(s.tables) == 0 && s.n == 0 {
		return 0
	}
	b := binary.BigEndian.AppendUint32(nil, s.i)
	b = binary.BigEndian.AppendUint32(b, s.n)
	for _, table := range s.tables {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(table))), table...)
	}
	return xxhash.Sum64(b)
}

// TakesTable reports whether the table matches the selector's patterns.
func (s Selector) TakesTable(table string) bool {
	if _, listed := slices.BinarySearch(s.tables, table); listed || len(s.tables) == 0 {
		return true
	}
	return slices.ContainsFunc(s.wild, func(pattern string) bool { return match(pattern, table) })
}

// Takes reports whether the selector takes a mutation of e.
func (s Selector) Takes(e Entry, m Mutation) bool {
	if !s.TakesTable(m.table) {
		return false
	}
	if s.n == 0 {
		return true
	}
	p, all := Place(e, m)
	return all || p%uint64(s.n) == uint64(s.i)
}

// Place returns the number p that puts a mutation of e in partition p mod n, or else reports
// that it is in all partitions.
func Place(e Entry, m Mutation) (p uint64, all bool) {
	switch {
	case m.placement == everywhere || m.op == OpTruncate:
		return 0, true
	case m.placement == byNumber:
		return m.partition, false
	case m.key != nil:
		return xxhash.Sum64(m.key), false
	default:
		return e.index, false
	}
}

func match(pattern, name string) bool {
	literal, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return literal == name
	}
	name, ok := strings.CutPrefix(name, literal)
	for ok {
		literal, pattern, wild = strings.Cut(pattern, "*")
		if !wild {
			return strings.HasSuffix(name, literal)
		}
		_, name, ok = strings.Cut(name, literal)
	}
	return false
}
