package mysql

import (
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/choose"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
)

// A tableDetail is the source's own part of a table's state.
type tableDetail struct {
	// Table is its name in the database.
	Table string `json:"mysql_table"`
	Shape shape  `json:"mysql_shape"`
	// Causes are the changes to other tables that may cascade to this one.
	Causes []cause `json:"causes,omitempty"`
	// Filter is the one that its rows have had, which the config may have lost.
	Filter choose.Filter `json:"filter,omitzero"`
	// HashKey tells the key of its hashes from another.
	HashKey string `json:"hash_key,omitempty"`
	// Matched has those of its filter's names that have ever stood for a column.
	Matched []string `json:"matched,omitempty"`
	// Reviewed is the highest id that a column had when the filter was set.
	Reviewed uint32 `json:"reviewed,omitempty"`
}

func (d *tableDetail) KeyColumns() []string { return d.Shape.Key }

// FoldedColumns implements connector.Folding.
func (d *tableDetail) FoldedColumns() (names []string) {
	for _, c := range d.Shape.Columns {
		if c.Collation != "" {
			names = append(names, c.Name)
		}
	}
	return names
}

// detailOf returns an empty one for a table that has no state.
func detailOf(state connector.TableState) *tableDetail {
	if d, ok := state.Detail.(*tableDetail); ok {
		return d
	}
	return new(tableDetail)
}

// A shape is a table's columns and key.
type shape struct {
	Columns []column `json:"columns"`
	// Key has the columns of the index KeyName: the primary key, or else the first unique one that is never null.
	Key     []string `json:"key,omitempty"`
	KeyName string   `json:"key_name,omitempty"`
	// Collation is what a new column gets, or "" if that is not known.
	Collation string `json:"collation,omitempty"`
	LastID    uint32 `json:"last_id"`
	// Tested has the column for a name in `where` that another column had before that was written.
	Tested map[string]uint32 `json:"tested,omitempty"`
}

type column struct {
	ID        uint32 `json:"id"`
	Name      string `json:"name"`
	Type      string `json:"type"`
	Collation string `json:"collation,omitempty"`
	Required  bool   `json:"required,omitempty"`
	// IsSerial means AUTO_INCREMENT.
	IsSerial bool `json:"serial,omitempty"`
	// Expression is a generated column's.
	Expression string `json:"expression,omitempty"`
	// Former has its earlier names, as far as a filter has those.
	Former []string `json:"former,omitempty"`
}

// typ is for a column of a shape that has been accepted.
func (c column) typ() driver.Type {
	t, _ := driver.ParseType(c.Type)
	return t
}

// mayLackLabels reports whether its type may not have its true labels, since the catalog shows ? for a character of four bytes.
func (c column) mayLackLabels() bool { return strings.Contains(c.Type, "?") }

// find returns the place of a column, or -1. The case of a column's name never counts.
func (s shape) find(name string) int {
	return slices.IndexFunc(s.Columns, func(c column) bool { return strings.EqualFold(c.Name, name) })
}

func (s shape) places(names []string) (places []int) {
	for _, name := range names {
		places = append(places, s.find(name))
	}
	return places
}

// equals reports whether rows of one shape are rows of the other.
func (s shape) equals(other shape) bool {
	return slices.Equal(s.Key, other.Key) && slices.EqualFunc(s.Columns, other.Columns, func(a, b column) bool {
		return a.Name == b.Name && a.Type == b.Type && a.Collation == b.Collation && a.Required == b.Required && a.Expression == b.Expression
	})
}

// after returns a shape from the catalog, with what an earlier one knows of the columns that have the same names.
func (s shape) after(old shape) shape {
	s.Columns, s.LastID, s.Tested = slices.Clone(s.Columns), old.LastID, old.Tested
	for i := range s.Columns {
		if j := old.find(s.Columns[i].Name); j >= 0 {
			s.Columns[i].ID, s.Columns[i].Former = old.Columns[j].ID, old.Columns[j].Former
		} else {
			s.LastID++
			s.Columns[i].ID = s.LastID
		}
	}
	return s
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
