package mysql

import (
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector/choose"
)

// secrets has where renames have taken what filters keep back. It is in the checkpoint, since a table's state does not
// last through a drop, a swap or a migration that needs a copy.
type secrets struct {
	// Guards has the filters that tables have had under an earlier name, by the guardKey of their present one.
	Guards map[string]choose.Filter `json:"guards,omitempty"`
	// Renames are those of columns that a filter names, in any table.
	Renames []rename `json:"renames,omitempty"`
}

// A rename says that a column's values may now be under another name.
type rename struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// maxRenames keeps the checkpoint within its limit. The oldest goes first.
const maxRenames = 100

// noteRename is given a clause of any ALTER TABLE.
func (s *statement) noteRename(clause parser) {
	if !clause.accept("RENAME", "COLUMN") && !clause.accept("CHANGE") {
		return
	}
	clause.accept("COLUMN")
	clause.accept("IF", "EXISTS")
	from := strings.ToLower(clause.word())
	clause.accept("TO")
	to := strings.ToLower(clause.word())
	origins := []string{from}
	for _, earlier := range s.next.Renames {
		if earlier.To == from {
			origins = append(origins, earlier.From)
		}
	}
	for _, origin := range origins {
		if r := (rename{origin, to}); origin != to && hasName(s.FilteredColumns(), origin) && !slices.Contains(s.next.Renames, r) {
			s.next.Renames = append(slices.Clip(s.next.Renames[max(len(s.next.Renames)+1-maxRenames, 0):]), r)
		}
	}
}

// hiddenElsewhere returns why a copy of a table could send a hidden column under another name.
func (known secrets) hiddenElsewhere(f choose.Filter, s shape) error {
	for _, r := range known.Renames {
		if i := s.find(r.To); i >= 0 && f.Only == nil && s.Columns[i].treatment(f) == sent && (column{Name: r.From}).treatment(f) != sent {
			return problem.Errorf("its filters hide column %q, and a column of that name was renamed to %q, which they would send", r.From, s.Columns[i].Name).
				Fix("Hide that too. If it may leave, take the old name out of the filter, or list what may leave in `only`")
		}
	}
	return nil
}

// testedElsewhere returns why a `where` may no longer test the column that it has.
func (known secrets) testedElsewhere(f choose.Filter, old, next shape) error {
	for _, r := range known.Renames {
		if hasName(f.WhereColumns(), r.From) && old.find(r.From) >= 0 && old.find(r.To) < 0 && next.find(r.To) >= 0 {
			return problem.Errorf("its `where` tests column %q, which was renamed to %q", r.From, r.To).Fix("Write the `where` anew, with the column that it is to test")
		}
	}
	return nil
}

// guardKey tells the tables of other databases apart, since one may come back from there.
func (s *Source) guardKey(own sqlrow.Name) string {
	if own.Schema == s.Database {
		return own.Table
	}
	return own.SQL()
}

func (s *statement) dropGuard(own sqlrow.Name) {
	if _, isGuarded := s.next.Guards[s.guardKey(own)]; isGuarded {
		s.next.Guards = with(s.next.Guards, s.guardKey(own), nil)
	}
}

// passOnGuards remembers which filters the tables' rows have had, so that no pattern sends them with less. It is given
// their former names, by their present ones.
func (s *statement) passOnGuards(former map[sqlrow.Name]sqlrow.Name) {
	before := s.next.Guards
	for _, from := range former {
		s.dropGuard(from)
	}
	for to, from := range former {
		guard, isGuarded := before[s.guardKey(from)]
		if _, state, isFollowed := s.stateOf(from); isFollowed {
			guard = guardOf(s.Filter(state.Placement.Filter), detailOf(state).Shape)
		} else if p, _ := s.Selects(from); !isGuarded || s.Filter(p.Filter).Covers(guard) {
			guard = s.Filter(p.Filter)
		}
		if p, _ := s.Selects(to); !s.Filter(p.Filter).Covers(guard) {
			s.next.Guards = with(s.next.Guards, s.guardKey(to), &guard)
		}
	}
}

// guardOf returns the filter that a table's rows must keep under another name.
func guardOf(f choose.Filter, s shape) choose.Filter {
	for _, c := range s.Columns {
		if c.Former != nil && c.treatment(f) != sent && f.Only == nil {
			f.Omit = append(slices.Clip(f.Omit), c.Name)
		}
	}
	return f
}

// escaped returns why a pattern must not take a table whose rows have had a filter under another name.
func (s *Source) escaped(own sqlrow.Name, guard choose.Filter) error {
	if s.IsNamed(own) || s.PatternFilter(own).Covers(guard) {
		return nil
	}
	return problem.Errorf("its rows have had filters under another name, and a pattern would now send what those keep back").
		Fix("List %v by name in the source's `tables`, with the filters that it needs, or leave it out", own)
}
