package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A row of a table with no key is found by the text form of all its columns, which works for NULL and
// for every type. That would take a scan for each delete. So the first delete gives the table a row
// index, on a hash of the columns whose types have one. A table that is only appended to never gets it.

func (x index) isRowIndex() bool { return strings.HasPrefix(x.Name, pg.RowIndexPrefix) }

func (c *column) hashable() bool {
	return !c.Generated && (c.equalByText() || !c.Nondeterministic && slices.Contains(numbers, c.Base) || c.Base == "jsonb")
}

// addRowIndex returns the table's description, with a row index if it can have one and lacks it. The
// index has its columns in the order of their names, since the catalog tells only which they are.
func (t *transaction) addRowIndex(tab *table, d description, columns []span.Column, types []sourceType) (description, error) {
	const maxColumns = 32
	probe := table{columns: d.columnsOf(columns, types)}
	var names []string
	for _, c := range probe.columns {
		if c.hashable() && len(names) < maxColumns {
			names = append(names, c.Name)
		}
	}
	if !d.MayIndex || len(names) == 0 || probe.findRowIndex(d) != nil {
		return d, nil
	}
	slices.Sort(names)
	expression := hashSQL(words.Join(names, ", ", pg.Quote))
	name := fmt.Sprintf("%s%016x", pg.RowIndexPrefix, xxhash.Sum64String(fmt.Sprint(d.OID, expression)))
	return t.alter(tab.name, fmt.Sprintf("CREATE INDEX IF NOT EXISTS %s ON %s (%s)", name, tab.name.SQL(), expression))
}

func hashSQL(values string) string { return "pg_catalog.hash_record(ROW(" + values + "))" }

// findRowIndex returns the columns of a row index that the schema has all of, or nil.
func (t *table) findRowIndex(d description) []int {
	for _, x := range d.Indexes {
		var places []int
		for _, name := range slices.Sorted(slices.Values(x.Uses)) {
			places = append(places, t.place(name))
		}
		if x.isRowIndex() && !slices.Contains(places, -1) {
			return places
		}
	}
	return nil
}

func (t *table) stored(c int) string { return "t." + t.quoted(c) }

// images returns the text of a whole row of the table, and of the rows u.
func (t *table) images() (stored, given string) {
	return "ROW(" + words.Join(t.written, ", ", t.stored) + ")::text", "ROW(" + words.Join(t.written, ", ", t.kept) + ")::text"
}

// findRow selects the part and place of one row that is equal to the row u. A ctid is unique only
// within a partition.
func (t *table) findRow(row string) string {
	var narrow strings.Builder // lets an index serve, and is quicker than a row's text
	if t.hashed != nil {
		fmt.Fprintf(&narrow, "%s = %s AND ", hashSQL(words.Join(t.hashed, ", ", t.stored)), hashSQL(words.Join(t.hashed, ", ", t.kept)))
	} else {
		for _, c := range t.filter(t.written, func(c *column) bool { return c.leadsIndex || c.equalByText() }) {
			fmt.Fprintf(&narrow, "(%s %s OR t.%s IS NULL AND u.c%d IS NULL) AND ", t.compared(c), t.kept(c), t.quoted(c), c)
		}
	}
	stored, given := t.images()
	return fmt.Sprintf("SELECT t.tableoid part, t.ctid place FROM %s t, %s WHERE %s%s = %s LIMIT 1", t.only(), row, &narrow, stored, given)
}

// isFound is true of the row t that findRow has selected as found.
const isFound = "t.ctid = (SELECT place FROM found) AND t.tableoid = (SELECT part FROM found)"

// keylessDelete removes one row for each that it is given.
func (t *table) keylessDelete() statement {
	s := forRows(t.written, func(row string) string {
		return fmt.Sprintf("WITH found AS MATERIALIZED (%s) DELETE FROM %s t WHERE %s", t.findRow(row), t.only(), isFound)
	})
	rows := rowsSQL(manyValues, t.written, 1)
	deleteFound := fmt.Sprintf(" DELETE FROM %s t USING found WHERE t.ctid = found.place AND t.tableoid = found.part", t.only())
	switch {
	case t.hashed != nil:
		s.forMany = t.findByRowIndex(rows) + deleteFound
	case len(t.written) == 0 || t.any(t.written, func(c *column) bool { return c.leadsIndex }):
		s.forMany = ""
	default:
		s.forMany = t.findInOneScan(rows) + deleteFound
	}
	return s
}

func (t *table) findByRowIndex(rows string) string {
	stored, given := t.images()
	return fmt.Sprintf(`WITH wanted AS MATERIALIZED (
			SELECT %s COLLATE "C" image, %s hash, count(*) n FROM %s GROUP BY 1, 2
		), found AS MATERIALIZED (
			SELECT part, place FROM wanted, LATERAL (
				SELECT t.tableoid part, t.ctid place FROM %s t WHERE %s = wanted.hash AND %s = wanted.image LIMIT wanted.n) equal
		)`, given, hashSQL(words.Join(t.hashed, ", ", t.kept)), rows, t.only(), hashSQL(words.Join(t.hashed, ", ", t.stored)), stored)
}

func (t *table) findInOneScan(rows string) string {
	stored, given := t.images()
	return fmt.Sprintf(`WITH wanted AS MATERIALIZED (
			SELECT jsonb_object_agg(image, n) counts FROM (SELECT %s image, count(*) n FROM %s GROUP BY 1) images
		), found AS MATERIALIZED (
			SELECT part, place FROM (
				SELECT *, row_number() OVER (PARTITION BY image) n FROM (SELECT t.tableoid part, t.ctid place, %s COLLATE "C" image FROM %s t OFFSET 0) scan
				WHERE (SELECT counts FROM wanted) ? image
			) numbered WHERE n <= ((SELECT counts FROM wanted) -> image)::bigint
		)`, given, rows, stored, t.only())
}
