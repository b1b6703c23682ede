package postgres

import (
	"cmp"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// No entry of `tables` takes away a filter that a pattern or a parent gives a table.

// within returns the filter that keeps back all that either does.
func (f filter) within(outer filter) filter {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	both := filter{Omit: union(f.Omit, outer.Omit), Only: f.Only, Hash: union(f.Hash, outer.Hash), Where: cmp.Or(f.Where, outer.Where)}
	if !implies(both.Where, outer.Where) {
		both.Where = "(" + f.Where + "\n) && (" + outer.Where + "\n)" // either may end with a comment
	}
	if f.Only == nil {
		both.Only = outer.Only
	}
	isBarred := func(name string) bool { return f.leavesOut(name) || outer.leavesOut(name) }
	both.Only, both.Hash = slices.DeleteFunc(slices.Clone(both.Only), isBarred), slices.DeleteFunc(both.Hash, isBarred)
	return both
}

// leavesOut reports whether its `only` does not have a column.
func (f filter) leavesOut(name string) bool {
	return f.Only != nil && !slices.Contains(f.Only, name) && !slices.Contains(f.Hash, name)
}

// covers reports whether it keeps back all that another does.
func (f filter) covers(other filter) bool {
	other.Omit = slices.DeleteFunc(slices.Clone(other.Omit), f.leavesOut)
	return f.within(other).fingerprint() == f.fingerprint()
}

// patternFilter returns that of the patterns which take a table.
func (s *Source) patternFilter(own pg.Name) filter {
	r, _ := s.lastRule(own)
	return s.filters[r.placement.Filter]
}

// mergeFilters gives named tables the filters of their patterns, and refuses a pattern that would lift an earlier one's.
func (s *Source) mergeFilters() error {
	for i, r := range s.rules {
		for _, earlier := range s.rules[:i] {
			if !r.excludes && !s.filters[r.placement.Filter].covers(s.filters[earlier.placement.Filter]) && connector.PatternsOverlap(r.pattern, earlier.pattern) {
				return problem.Errorf("the pattern %s would take tables of %s without its filters", r.pattern, earlier.pattern).Fix("Repeat those in it, or list it first")
			}
		}
	}
	for i, t := range s.named {
		inLog, _ := pg.ParseName(t.Name) // it was made from one
		own := s.ownNames[inLog]
		merged := s.filters[t.Filter].within(s.patternFilter(own))
		s.named[i].Filter = merged.fingerprint()
		s.placements[own], s.filters[merged.fingerprint()] = s.named[i].Placement, merged
	}
	return nil
}

// inheritedFilter returns a table's filter, or else that of the first of its parents which has one. It fails if that
// would send what a parent's keeps back.
func (s *Source) inheritedFilter(name pg.Name, parents func(pg.Name) []pg.Name) (fingerprint uint64, err error) {
	own, _ := s.ownName(name)
	p, _ := s.selects(own)
	for _, parent := range parents(name) {
		above, _ := s.inheritedFilter(parent, parents) // which is that table's problem
		p.Filter = cmp.Or(p.Filter, above)
		if !s.filters[p.Filter].covers(s.filters[above]) {
			err = problem.Errorf("it inherits from %v, and its filters would send what that one's keep back", parent).Fix("List it with those too")
		}
	}
	return p.Filter, err
}
