package mysql

import (
	"cmp"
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
	// Dropped has the keys of the latest guarded tables that were dropped, since loading a dump makes them again.
	Dropped []string `json:"dropped,omitempty"`
	// Renames are those of columns whose names some filter has.
	Renames []rename `json:"renames,omitempty"`
}

// A rename says that a column's values may now be under another name.
type rename struct {
	// Table is a guardKey, or "" for any table.
	Table string `json:"table,omitempty"`
	From  string `json:"from"`
	To    string `json:"to"`
	// Filter is the fingerprint that the table's had.
	Filter uint64 `json:"filter,omitempty"`
}

func (r rename) isIn(table string) bool { return r.Table == "" || r.Table == table }

// These keep the checkpoint within its limit.
const maxRenames, maxDropped = 100, 50

// addRename makes room by having one rename stand for all that differ only in their table, or else forgets the oldest.
func (known *secrets) addRename(r rename) {
	if slices.ContainsFunc(known.Renames, func(other rename) bool { return other == r || other == rename{"", r.From, r.To, r.Filter} }) {
		return
	}
	all := append(slices.Clone(known.Renames), r)
	if len(all) > maxRenames {
		var merged []rename
		for _, each := range all {
			each.Table = ""
			if !slices.Contains(merged, each) {
				merged = append(merged, each)
			}
		}
		all = merged
	}
	known.Renames = all[max(len(all)-maxRenames, 0):]
}

// noteRename is given a clause of any ALTER TABLE. That of a shadow counts for the table which it is to replace.
func (s *statement) noteRename(own sqlrow.Name, clause parser) {
	if !clause.accept("RENAME", "COLUMN") && !clause.accept("CHANGE") {
		return
	}
	clause.accept("COLUMN")
	clause.accept("IF", "EXISTS")
	from := strings.ToLower(clause.word())
	clause.accept("TO")
	to := strings.ToLower(clause.word())
	if own.Schema == s.Source.Database {
		own.Table = cmp.Or(s.shadowed(own.Table, s.followed()), own.Table)
	} else if _, isGuarded := s.next.Guards[s.guardKey(own)]; !isGuarded {
		return
	}
	table, origins := s.guardKey(own), []string{from}
	for _, earlier := range s.next.Renames {
		if earlier.To == from && earlier.isIn(table) {
			origins = append(origins, earlier.From)
		}
	}
	p, _ := s.Selects(own)
	for _, origin := range origins {
		if origin != to && hasName(s.FilteredColumns(), origin) {
			s.next.addRename(rename{table, origin, to, p.Filter})
		}
	}
}

// hiddenElsewhere returns why a copy of a table could send a column that is omitted or hashed under another name.
func (known secrets) hiddenElsewhere(table string, f choose.Filter, s shape) error {
	for _, r := range known.Renames {
		if i := s.find(r.To); i >= 0 && r.isIn(table) && s.Columns[i].treatment(f) == sent && (hasName(f.Omit, r.From) || hasName(f.Hash, r.From)) {
			return problem.Errorf("its hidden column %q was renamed to %q, which its filters would send", r.From, s.Columns[i].Name).
				Fix("Put the new name in the filter. If it may leave, take the old one out")
		}
	}
	return nil
}

// testedElsewhere returns why a `where` may not test the same column in the next shape.
func (known secrets) testedElsewhere(table string, f choose.Filter, old, next shape) error {
	for _, r := range known.Renames {
		i := old.tested(r.From)
		if i >= 0 && r.isIn(table) && r.Filter == f.Fingerprint() && hasName(f.WhereColumns(), r.From) && !strings.EqualFold(old.Columns[i].Name, r.To) && next.find(r.To) >= 0 {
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

// retireGuard keeps that of a dropped table for a while.
func (s *statement) retireGuard(own sqlrow.Name) {
	key := s.guardKey(own)
	if _, isGuarded := s.next.Guards[key]; !isGuarded || slices.Contains(s.next.Dropped, key) {
		return
	}
	s.next.Dropped = append(slices.Clip(s.next.Dropped), key)
	if len(s.next.Dropped) > maxDropped {
		s.next.Guards, s.next.Dropped = with(s.next.Guards, s.next.Dropped[0], nil), s.next.Dropped[1:]
	}
}

// reviveGuard keeps that of a table which has been made again for good.
func (s *statement) reviveGuard(own sqlrow.Name) {
	s.next.Dropped = slices.DeleteFunc(slices.Clone(s.next.Dropped), func(key string) bool { return key == s.guardKey(own) })
}

// passOnGuards remembers which filters the tables' rows have had, so that no pattern sends them with less. It is given
// their former names, by their present ones.
func (s *statement) passOnGuards(former map[sqlrow.Name]sqlrow.Name) {
	before, renames := s.next.Guards, s.next.Renames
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
			s.reviveGuard(to)
		}
		for _, r := range renames {
			if r.Table == s.guardKey(from) {
				s.next.addRename(rename{s.guardKey(to), r.From, r.To, r.Filter})
			}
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
