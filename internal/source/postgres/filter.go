package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5/pgtype"
	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A filter is the keys of a table that keep columns or rows in the database.
type filter struct {
	Omit, Only, Hash []string
	Where            string
}

func columnList(names *[]string) keys.Parser {
	return func(n *yaml.Node) error {
		err := keys.List(keys.Text(func(name string) error { *names = append(*names, pg.Unquote(name)); return nil }))(n)
		if err == nil && *names == nil {
			return errors.New("the list is empty")
		}
		*names = slices.Compact(slices.Sorted(slices.Values(*names)))
		return err
	}
}

func (f *filter) keys() keys.Map {
	return keys.Map{"omit": columnList(&f.Omit), "only": columnList(&f.Only), "hash": columnList(&f.Hash), "where": keys.Text(func(text string) error {
		f.Where = text
		_, err := columnsIn(text)
		return err
	})}
}

// hides reports whether it keeps any column's values back.
func (f filter) hides() bool { return f.Omit != nil || f.Only != nil || len(f.Hash) > 0 }

// fingerprint is 0 for no filter.
func (f filter) fingerprint() uint64 {
	if !f.hides() && f.Where == "" {
		return 0
	}
	return xxhash.Sum64String(fmt.Sprintf("%q %t %q %q %q", f.Omit, f.Only == nil, f.Only, f.Hash, f.Where))
}

func (f filter) check() error {
	if f.Omit != nil && f.Only != nil {
		return errors.New("a table has either omit or only")
	}
	if i := slices.IndexFunc(f.Hash, func(name string) bool { return slices.Contains(f.Omit, name) }); i >= 0 {
		return fmt.Errorf("the column %q is in both omit and hash", f.Hash[i])
	}
	return nil
}

func (f filter) whereColumns() []string {
	names, _ := columnsIn(f.Where) // the config has checked it
	return names
}

func (f filter) names() []string { return slices.Concat(f.Omit, f.Only, f.Hash, f.whereColumns()) }

// A filtering is what a table's state remembers for its filter.
type filtering struct {
	// Matched has the columns that each of the filter's names has stood for.
	Matched map[string]matched `json:"matched,omitempty"`
	// Hidden are the numbers of the columns that are omitted or hashed.
	Hidden []int `json:"hidden,omitempty"`
	// HashKey tells the key of its hashes from another.
	HashKey string `json:"hash_key,omitempty"`
	// Reviewed is the highest number that a column had when the filter was set.
	Reviewed int `json:"reviewed,omitempty"`
	// Former are the oids of tables that have been its partitions.
	Former []uint32 `json:"former,omitempty"`
}

// matched has the latest names too, for a table that is made again.
type matched struct {
	Numbers []int    `json:"numbers"`
	Names   []string `json:"names"`
}

// maxFormer bounds the partitions that a table remembers.
const maxFormer = 1000

// at returns the state with a name and a shape, and with its filter's names matched against that.
func (t tableState) at(name pg.Name, to shape) tableState {
	was := t
	t.name, t.Shape = name, to
	if t.Placement.Filter == 0 {
		return t
	}
	t.Matched, t.Hidden = map[string]matched{}, nil
	for _, wanted := range t.filter.names() {
		old, next := was.Matched[wanted], matched{}
		isSame := func(a attribute) bool { return slices.Contains(old.Names, a.Name) }
		if was.Shape.OID == to.OID {
			isSame, next.Numbers = func(a attribute) bool { return slices.Contains(old.Numbers, a.Number) }, slices.Clip(old.Numbers)
		}
		for _, a := range to.allColumns() {
			if a.Name != wanted && !isSame(a) {
				continue
			}
			next.Names = append(next.Names, a.Name)
			if !slices.Contains(next.Numbers, a.Number) {
				next.Numbers = append(next.Numbers, a.Number)
			}
		}
		if _, hasMatched := was.Matched[wanted]; hasMatched || next.Numbers != nil {
			t.Matched[wanted] = next
		}
	}
	for _, a := range to.allColumns() {
		if t.treatment(a) != sent {
			t.Hidden = append(t.Hidden, a.Number)
		}
	}
	for _, l := range was.Shape.Leaves {
		if _, stays := to.leaf(l.OID); !stays {
			t.Former = append(slices.Clip(t.Former[max(len(t.Former)-maxFormer+1, 0):]), l.OID)
		}
	}
	return t
}

type treatment uint8

const (
	sent treatment = iota
	hashed
	omitted
)

func (t tableState) treatment(a attribute) treatment {
	isIn := func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name == a.Name || slices.Contains(t.Matched[name].Numbers, a.Number) })
	}
	switch {
	case isIn(t.filter.Omit):
		return omitted
	case isIn(t.filter.Hash):
		return hashed
	case t.filter.Only != nil && !isIn(t.filter.Only):
		return omitted
	}
	return sent
}

// sentColumns returns some columns as the log gets them.
func (t tableState) sentColumns(columns []attribute) (kept []attribute) {
	if !t.filter.hides() {
		return columns
	}
	for _, a := range columns {
		switch t.treatment(a) {
		case sent:
			kept = append(kept, a)
		case hashed:
			kept = append(kept, attribute{Number: a.Number, Name: a.Name, Type: pgtype.TextOID, Modifier: -1, NotNull: a.NotNull, Native: nativeType{Base: "text"}})
		}
	}
	return kept
}

// tested returns the number of the column that each name in `where` stands for, which is the first that it matched, or 0.
func (t tableState) tested() (numbers []int) {
	for _, name := range t.filter.whereColumns() {
		candidates := slices.DeleteFunc(slices.Clone(t.Matched[name].Numbers), func(n int) bool { _, isSent := t.Shape.column(n); return !isSent })
		numbers = append(numbers, cmp.Or(candidates...))
	}
	return numbers
}

// compareFiltered returns why the filter would make something else of the table's old rows in another shape, or "".
func (t tableState) compareFiltered(to shape) string {
	if t.Placement.Filter == 0 {
		return ""
	}
	next := t.at(t.name, to)
	for _, a := range to.Columns {
		if old, known := t.Shape.column(a.Number); known && t.treatment(old) != next.treatment(a) {
			return fmt.Sprintf("column %q has taken a name that its filters have", a.Name)
		}
	}
	if !slices.Equal(t.tested(), next.tested()) {
		return "a column that its `where` uses was dropped"
	}
	return ""
}

func (d *tableDetail) HiddenColumns() (names []string) {
	for _, a := range d.Shape.allColumns() {
		if slices.Contains(d.Hidden, a.Number) {
			names = append(names, a.Name)
		}
	}
	return names
}
