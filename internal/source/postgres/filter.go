package postgres

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A filtering is what a table's state remembers for its filter.
type filtering struct {
	// Filter is the one that its rows have had, which the config may have lost.
	Filter choose.Filter `json:"filter,omitzero"`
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

// rematch follows a change of the table's filter, in a state that at has just returned.
func (t tableState) rematch(earlier choose.Filter) {
	tested, listed := t.filter.Rewritten(earlier)
	for _, a := range t.Shape.allColumns() {
		m := t.Matched[a.Name]
		if slices.Contains(listed, a.Name) {
			t.Matched[a.Name] = matched{[]int{a.Number}, []string{a.Name}}
		} else if i := slices.Index(m.Numbers, a.Number); i > 0 && slices.Contains(tested, a.Name) {
			t.Matched[a.Name] = matched{slices.Concat(m.Numbers[i:], m.Numbers[:i]), m.Names}
		}
	}
}

// at returns the state with a name and a shape, and with its filter's names matched against that.
func (t tableState) at(name pg.Name, to shape) tableState {
	was := t
	t.name, t.Shape = name, to
	if t.Placement.Filter == 0 {
		return t
	}
	t.Matched, t.Hidden = map[string]matched{}, nil
	for _, wanted := range t.filter.Names() {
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
		if t.treatment(a) != choose.Sent {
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

func (t tableState) treatment(a attribute) choose.Treatment {
	return t.filter.Treat(func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name == a.Name || slices.Contains(t.Matched[name].Numbers, a.Number) })
	})
}

// sentColumns returns some columns as the log gets them.
func (t tableState) sentColumns(columns []attribute) (kept []attribute) {
	if !t.filter.Hides() {
		return columns
	}
	for _, a := range columns {
		switch t.treatment(a) {
		case choose.Sent:
			kept = append(kept, a)
		case choose.Hashed:
			kept = append(kept, attribute{Number: a.Number, Name: a.Name, Type: pgtype.TextOID, Modifier: -1, NotNull: a.NotNull, Native: nativeType{Base: "text"}})
		}
	}
	return kept
}

// tested returns the number of the column that each name in `where` stands for, which is the first that it matched, or 0.
func (t tableState) tested() (numbers []int) {
	for _, name := range t.filter.WhereColumns() {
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
