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

// maxRenames keeps the checkpoint small.
const maxRenames = 100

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

// noteRename is given a clause of any ALTER TABLE. That of a shadow has the filter of the table which it is to replace.
func (s *statement) noteRename(own sqlrow.Name, clause parser) {
	if !clause.accept("RENAME", "COLUMN") && !clause.accept("CHANGE") {
		return
	}
	clause.accept("COLUMN")
	clause.accept("IF", "EXISTS")
	from := strings.ToLower(clause.word())
	clause.accept("TO")
	to := strings.ToLower(clause.word())
	table, origins := s.guardKey(own), []string{from}
	if own.Schema == s.Source.Database {
		own.Table = cmp.Or(s.shadowed(own.Table, s.followed()), own.Table)
	} else if s.next.guard(table).Fingerprint() == 0 {
		return
	}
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
		if i := s.find(r.To); i >= 0 && r.isIn(table) && s.Columns[i].treatment(f) == choose.Sent && hasName(f.Secret(), r.From) {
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
