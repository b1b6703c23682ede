package choose

import (
	"cmp"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
)

// No entry of `tables` takes away a filter that a pattern or a parent gives a table.

// Within returns the filter that keeps back all that either does.
func (f Filter) Within(outer Filter) Filter {
	union := func(lists ...[]string) []string {
		return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
	}
	both := Filter{Omit: union(f.Omit, outer.Omit), Only: f.Only, Where: cmp.Or(f.Where, outer.Where)}
	if !Implies(both.Where, outer.Where) {
		both.Where = "(" + f.Where + "\n) && (" + outer.Where + "\n)" // either may end with a comment
	}
	if f.Only == nil {
		both.Only = outer.Only
	}
	isBarred := func(name string) bool { return f.leavesOut(name) || outer.leavesOut(name) }
	both.Only = slices.DeleteFunc(slices.Clone(both.Only), isBarred)
	for _, name := range union(f.Hash, f.HashIfSent, outer.Hash, outer.HashIfSent) {
		if isBarred(name) {
			both.HashIfSent = append(both.HashIfSent, name)
		} else {
			both.Hash = append(both.Hash, name)
		}
	}
	return both
}

// leavesOut reports whether its `only` does not have a column.
func (f Filter) leavesOut(name string) bool {
	return f.Only != nil && !slices.Contains(f.Only, name) && !slices.Contains(f.Hash, name)
}

// Covers reports whether it keeps back all that another does.
func (f Filter) Covers(other Filter) bool {
	other.Omit = slices.DeleteFunc(slices.Clone(other.Omit), f.leavesOut)
	both := f.Within(other)
	both.HashIfSent = f.HashIfSent
	return both.Fingerprint() == f.Fingerprint()
}

// PatternFilter returns that of the patterns which take a table.
func (s *Tables) PatternFilter(own sqlrow.Name) Filter {
	r, _ := s.lastRule(own)
	return s.filters[r.placement.Filter]
}

// mergeFilters gives named tables the filters of their patterns, and refuses a pattern that would lift an earlier one's.
func (s *Tables) mergeFilters() error {
	for i, r := range s.rules {
		for _, earlier := range s.rules[:i] {
			if !r.excludes && !s.filters[r.placement.Filter].Covers(s.filters[earlier.placement.Filter]) && connector.PatternsOverlap(r.pattern, earlier.pattern) {
				return problem.Errorf("the pattern %s would take tables of %s without its filters", r.pattern, earlier.pattern).Fix("Repeat those in it, or list it first")
			}
		}
	}
	for i, t := range s.named {
		inLog, _ := s.parseName(t.Name) // it was made from one
		own := s.ownNames[inLog]
		merged := s.filters[t.Filter].Within(s.PatternFilter(own))
		s.named[i].Filter = merged.Fingerprint()
		s.placements[own], s.filters[merged.Fingerprint()] = s.named[i].Placement, merged
	}
	return nil
}
