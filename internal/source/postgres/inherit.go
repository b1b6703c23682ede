package postgres

import (
	"cmp"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// inheritedFilter returns a table's filter, or else that of the first of its parents which has one. It fails if that
// would send what a parent's keeps back.
func (s *Source) inheritedFilter(name pg.Name, parents func(pg.Name) []pg.Name) (fingerprint uint64, err error) {
	own, _ := s.OwnName(name)
	p, _ := s.Selects(own)
	for _, parent := range parents(name) {
		above, _ := s.inheritedFilter(parent, parents) // which is that table's problem
		p.Filter = cmp.Or(p.Filter, above)
		if !s.Filter(p.Filter).Covers(s.Filter(above)) {
			err = problem.Errorf("it inherits from %v, and its filters would send what that one's keep back", parent).Fix("List it with those too")
		}
	}
	return p.Filter, err
}
