// Package coverage finds the parts of a log that no target takes.
package coverage

import (
	"maps"
	"slices"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/span"
)

// A Group is table patterns whose partitions are covered alike.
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

// OfPatterns asks, for each of the selectors' table patterns, whether those that take all of its tables
// have every partition between them.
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
		v := ofTable(selectors, pattern) // read as a name, it matches only those patterns that take all that it does
		at := slices.IndexFunc(groups, func(g Group) bool { return g.Verdict == v })
		if at < 0 {
			at, groups = len(groups), append(groups, Group{Verdict: v})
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
	return cover(taken)
}

// Untaken returns the tables of which no selector takes anything.
func Untaken(selectors []span.Selector, tables []string) []string {
	return slices.DeleteFunc(slices.Clone(tables), func(table string) bool {
		return slices.ContainsFunc(selectors, func(s span.Selector) bool { return s.TakesTable(table) })
	})
}

// Partitions names those that the selectors leave out of the tables which they take in part.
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
