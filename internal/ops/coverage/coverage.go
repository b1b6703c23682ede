// Package coverage finds the tables and partitions of a log that no target takes. Such a gap causes no error in
// delivery, so status, doctor and drain have to look for it.
package coverage

import (
	"maps"
	"slices"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/span"
)

// A Group is a set of table patterns that have the same partitions covered.
type Group struct {
	Patterns []string
	Verdict
}

// Tables names the group for people.
func (g Group) Tables() string {
	if slices.Contains(g.Patterns, "*") {
		return "the log"
	}
	return "the tables " + words.List(g.Patterns)
}

// OfPatterns checks each of the selectors' table patterns: do the selectors that take all of its tables cover every
// partition between them? Patterns with the same verdict are grouped.
func OfPatterns(selectors []span.Selector) (groups []Group) {
	patterns := map[string]bool{}
	for _, s := range selectors {
		tables := s.Tables()
		if len(tables) == 0 {
			tables = []string{"*"}
		}
		for _, pattern := range tables {
			patterns[pattern] = true
		}
	}
	for _, pattern := range slices.Sorted(maps.Keys(patterns)) {
		// Used as a table name, a pattern matches only the patterns that include all of its tables.
		v := ofTable(selectors, pattern)
		at := slices.IndexFunc(groups, func(g Group) bool { return g.Verdict == v })
		if at < 0 {
			at = len(groups)
			groups = append(groups, Group{Verdict: v})
		}
		groups[at].Patterns = append(groups[at].Patterns, pattern)
	}
	return groups
}

func ofTable(selectors []span.Selector, table string) Verdict {
	var taken []partition
	for _, s := range selectors {
		if i, n := s.Partition(); s.TakesTable(table) {
			taken = append(taken, partition{uint64(i), uint64(max(n, 1))})
		}
	}
	return findUncovered(taken)
}

// Untaken returns the tables of which no selector takes anything.
func Untaken(selectors []span.Selector, tables []string) []string {
	return slices.DeleteFunc(slices.Clone(tables), func(table string) bool {
		return slices.ContainsFunc(selectors, func(s span.Selector) bool { return s.TakesTable(table) })
	})
}

// Partitions describes the partitions that no selector takes, of the tables that are taken in part.
func Partitions(selectors []span.Selector) (parts []string) {
	for _, g := range OfPatterns(selectors) {
		if g.Gaps != "" {
			parts = append(parts, "partition "+g.Gaps+" of "+g.Tables())
		}
	}
	return parts
}

// OfTables names what the selectors leave out of some tables.
func OfTables(selectors []span.Selector, tables []string) (parts []string) {
	for _, table := range tables {
		if len(Untaken(selectors, []string{table})) > 0 {
			parts = append(parts, "table "+table)
		} else if gaps := ofTable(selectors, table).Gaps; gaps != "" {
			parts = append(parts, "partition "+gaps+" of table "+table)
		}
	}
	return parts
}
