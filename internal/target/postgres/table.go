package postgres

import (
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/textrow"
	"github.com/logplayer/logplayer/span"
)

// A tableID is a table of the log under one schema, or under 0 for none.
type tableID struct {
	name   string
	schema uint64
	// inCopy is for the mutations that come during a copy.
	inCopy bool
}

// A table says how the rows of one schema are written to one table of the database.
type table struct {
	id           tableID
	name         pg.Name
	root         uint32 // the OID of the table that it is a partition of, or its own
	partitioned  bool
	shape        string
	checked      time.Time // when the shape was last read
	lastWriter   string    // the log that was last added to its writers
	lastWriterAt time.Time
	moneyScale   int
	// forLookup is as for openTable.
	forLookup bool
	// isCopy means that it is the table which holds a copy's rows. One whose beginning was skipped has none.
	isCopy bool
	// records is set for a registered table, unless its values are stored as they are.
	records *textrow.RecordReader
	decoder *textrow.Decoder

	columns  []column // those of the schema. The lists below have places in it
	all      []int
	key      []int
	written  []int // all but the generated
	indexed  []int // in an index besides the key's
	hashed   []int // in its row index, in that one's order
	money    []int // whose amounts are converted
	foreign  []foreignColumn
	enforced []int // in such an index that can refuse a value, so that each change must be written

	unique        bool // an index enforces the key, and no rule forbids ON CONFLICT
	exact         bool // keys, or rows with no key, are equal only if their texts are
	ordered       bool // deletes and puts of different keys must keep their order
	triggered     bool // each mutation must come after all earlier ones of any table
	deferrable    bool
	constrained   bool // it may refuse a value that its column's type takes
	hasOwnColumns bool // it has columns that the schema lacks, and that are not generated

	statements
	merges map[string]statement // by which columns a partial put has
	// copyPause is how many batches go without trying COPY, and copyBackoff the length of the last pause.
	copyPause, copyBackoff int
}

type column struct {
	attribute
	source     sourceType
	leadsIndex bool // it is first in a searchable index
	// checksValue, unless it is nil, succeeds only for text that the column takes.
	checksValue pg.BinaryEncoder
}

// plan works out how far mutations may be regrouped, and the statements that write them.
func (t *table) plan(d description, columns []span.Column, types []sourceType, key []string) error {
	t.root, t.shape, t.checked, t.triggered, t.deferrable = d.Root, d.Shape, time.Now(), d.Triggered, d.Deferrable
	t.columns, t.decoder = d.columnsOf(columns, types), textrow.NewDecoder(columns)
	for i, c := range t.columns {
		t.all = append(t.all, i)
		if !c.Generated {
			t.written = append(t.written, i)
		}
	}
	t.hashed = t.findRowIndex(d)
	t.hasOwnColumns = d.storedColumns() > len(t.written)
	for _, name := range key {
		t.key = append(t.key, t.place(name))
	}
	leadingKey := t.readIndexes(d, key)
	t.unique = t.unique && !d.HasRules
	if len(key) > 0 && leadingKey < 0 {
		list := words.Join(key, ", ", pg.Quote)
		return reject(t.name, "it has no index on the key (%s), so each write would read all of it. Run: CREATE UNIQUE INDEX ON %s (%[1]s)", list, t.name.SQL())
	}
	if len(key) > 0 {
		t.exact = !t.any(t.key, func(c *column) bool { return !c.keepsDistinct() || !c.equalByText() })
	} else {
		t.exact = !t.any(t.written, func(c *column) bool { return !c.keepsDistinct() })
	}
	// An upsert fires insert triggers for an update, and can neither change an identity nor meet a key twice.
	oneByOne := t.triggered || len(t.written) == 0 ||
		len(key) > 0 && (!t.unique || !t.exact || len(t.identities()) > 0)
	t.ordered = t.ordered || oneByOne
	t.constrained = d.Checked || len(t.enforced) > 0 || len(d.Columns) > len(columns) || t.any(t.all, func(c *column) bool { return c.Declared != c.Full })
	t.compose(d, leadingKey, oneByOne)
	return nil
}

// storedColumns counts those that are not generated.
func (d *description) storedColumns() (n int) {
	for _, a := range d.Columns {
		if !a.Generated {
			n++
		}
	}
	return n
}

// columnsOf pairs the columns of a schema with the table's.
func (d *description) columnsOf(columns []span.Column, types []sourceType) (paired []column) {
	for i, c := range columns {
		a, _ := d.attribute(c.Name)
		paired = append(paired, column{attribute: a, source: types[i]})
		if c := &paired[i]; c.hasSourceType() && slices.Contains(fixedSize, c.Base) {
			c.checksValue = c.binaryEncoder()
		}
	}
	return paired
}

// readIndexes returns the first column of an index that finds a key, or -1.
func (t *table) readIndexes(d description, key []string) (leadingKey int) {
	leadingKey = -1
	for _, x := range d.Indexes {
		if x.isRowIndex() { // it refuses nothing
			continue
		}
		searchable := x.Searchable && !x.Computed
		if searchable && t.place(x.Keys[0]) >= 0 {
			t.columns[t.place(x.Keys[0])].leadsIndex = true
		}
		if searchable && len(key) > 0 && len(x.Keys) >= len(key) && containsAll(x.Keys[:len(key)], key) {
			leadingKey = t.place(x.Keys[0])
			if x.Enforced && len(x.Keys) == len(key) {
				t.unique = true
				if len(x.Uses) == len(key) {
					continue
				}
				x.Enforced = false // beyond the key, it only includes columns
			}
		}
		t.ordered = t.ordered || x.Enforced
		for _, name := range x.Uses {
			var places []int
			a, _ := d.attribute(name)
			if c := t.place(name); a.Generated {
				places = t.all
			} else if c >= 0 {
				places = []int{c}
			}
			t.indexed = append(t.indexed, places...)
			if x.Enforced || x.Computed {
				t.enforced = append(t.enforced, places...)
			}
		}
	}
	return leadingKey
}

func containsAll(list, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(list, name) })
}

// place returns where the schema has a column, or -1.
func (t *table) place(name string) int {
	for i := range t.columns {
		if t.columns[i].Name == name {
			return i
		}
	}
	return -1
}

func (t *table) filter(places []int, keep func(*column) bool) []int {
	return slices.DeleteFunc(slices.Clone(places), func(i int) bool { return !keep(&t.columns[i]) })
}

func (t *table) any(places []int, test func(*column) bool) bool {
	return len(t.filter(places, test)) > 0
}

// identities returns the columns outside the key that no UPDATE may set.
func (t *table) identities() []int {
	return slices.DeleteFunc(t.filter(t.all, func(c *column) bool { return c.Identity }), t.inKey)
}

func (t *table) inKey(c int) bool { return slices.Contains(t.key, c) }

// overlaps reports whether two tables can have rows in common.
func (t *table) overlaps(other *table) bool {
	return t.name == other.name || t.root == other.root && (t.partitioned || other.partitioned)
}

func (t *table) only() string { return only(t.name, t.partitioned) }

// only names a table's own rows, and not those of tables that inherit from it.
func only(name pg.Name, partitioned bool) string {
	if partitioned {
		return name.SQL()
	}
	return "ONLY " + name.SQL()
}

var (
	integers = []string{"smallint", "integer", "bigint"}
	numbers  = slices.Concat(integers, []string{"numeric", "real", "double precision"})
	verbatim = []string{"text", "character varying"}
	// These have one text form for each value.
	canonical = slices.Concat(integers, verbatim, []string{"boolean", "bytea", "uuid", "date", "time without time zone",
		"timestamp without time zone", "timestamp with time zone"})
	// These take any value that the source's column of the same type has had, whatever the encoding.
	fixedSize = slices.Concat(numbers, []string{"boolean", "uuid", "date", "timestamp without time zone", "timestamp with time zone"})
	// These refuse what they cannot hold. Others may round it or cut it short.
	strict = slices.Concat(integers, verbatim, []string{"boolean", "uuid", "json", "jsonb"})
)

func (c *column) hasSourceType() bool { return c.source.full == c.Declared || c.source.full == c.Full }

// mayLose reports whether the column could take a value of the source's type and keep another.
func (c *column) mayLose() bool {
	return !c.hasSourceType() && !slices.Contains(strict, c.Full) && c.Full != c.source.base
}

// keepsDistinct reports whether values that differ at the source have different text forms here.
func (c *column) keepsDistinct() bool {
	return c.hasSourceType() || slices.Contains(verbatim, c.Base) || slices.Contains(integers, c.source.base)
}

// equalByText reports whether values are equal only if their text forms are. 1.0 and 1.00 are not so.
func (c *column) equalByText() bool {
	padded := c.Full != c.Base && (c.Base == "numeric" || c.Base == "bpchar")
	return !c.Nondeterministic && (padded || c.Category == "E" || slices.Contains(canonical, c.Base))
}

// isNumber is true for an array of them too.
func isNumber(typ string) bool { return slices.Contains(numbers, strings.TrimSuffix(typ, "[]")) }
