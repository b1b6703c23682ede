package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A statement takes the text forms of some columns: of one row, or as arrays for many. In its SQL,
// the table is t, the rows are u, and column 3 of the schema is u.c3.
type statement struct {
	columns         []int
	forOne, forMany string // forMany is empty if the rows must go one by one
}

type statements struct {
	put, delete statement
	update      statement   // takes the new row and then the old one; see update.go
	try         statement   // has the errors of a put, and changes no row that exists
	find        statement   // has a result if one of the keys exists
	lossless    []statement // each fails if its column would not keep a value
	checkAdd    statement
	add         statement
	copy        string // empty if COPY would not do what a put does
	truncate    string
	unaltered   string
}

func forRows(columns []int, sql func(rows string) string) statement {
	return statement{columns, sql(rowsSQL(oneValue, columns, 1)), sql(rowsSQL(manyValues, columns, 1))}
}

// The ways in which a parameter holds a column.
const oneValue, manyValues = "$%d::text", "unnest($%d::text[])"

// rowsSQL returns the rows u, from the parameters that start at a number.
func rowsSQL(parameter string, columns []int, first int) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = fmt.Sprintf(parameter+" c%d", first+i, c)
	}
	return "(SELECT " + strings.Join(list, ", ") + ") u"
}

func (t *table) compose(d description, leadingKey int, oneByOne bool) {
	t.unaltered, t.truncate = unalteredSQL(d.OID, t.id.schema), truncateSQL(t.only(), d.Referenced)
	for _, c := range t.filter(t.written, (*column).mayLose) {
		t.lossless = append(t.lossless, t.losslessStatement(c))
	}
	if !t.triggered && len(t.written) > 0 && (len(t.key) == 0 || t.unique) {
		t.copy = fmt.Sprintf("COPY %s (%s) FROM STDIN", t.name.SQL(), words.Join(t.written, ", ", t.quoted))
	}
	if len(t.key) == 0 {
		t.put, t.delete = forRows(t.written, t.insert), t.keylessDelete()
	} else {
		t.composeKeyed(leadingKey, oneByOne)
	}
	t.update = t.updateStatement()
	if oneByOne {
		t.put.forMany = ""
	}
	if t.partitioned && d.Leaves == 1 { // PostgreSQL 18 scans a lone partition in a join, whatever enable_seqscan says
		t.delete.forMany = ""
	}
	if t.isKeyValue() {
		t.checkAdd, t.add = t.addStatements()
	}
}

// truncateSQL empties a table. TRUNCATE refuses one that a foreign key points to, even for a replica.
func truncateSQL(table string, referenced bool) string {
	if referenced {
		return "DELETE FROM " + table
	}
	return "TRUNCATE " + table
}

func (t *table) composeKeyed(leadingKey int, oneByOne bool) {
	matches := words.Join(t.key, " AND ", t.equal)
	t.find = forRows(t.key, func(rows string) string {
		return fmt.Sprintf("SELECT FROM %s, LATERAL (SELECT FROM %s t WHERE %s LIMIT 1) found LIMIT 1", rows, t.only(), matches)
	})
	t.delete = forRows(t.key, func(rows string) string {
		return fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s", t.only(), rows, words.Join(t.key, " AND ", func(c int) string {
			// With a plain =, the planner may read the whole index and look through the rows for each entry.
			if c == leadingKey && t.columns[c].Category != "A" {
				return fmt.Sprintf("%s ANY (ARRAY[%s])", t.compared(c), t.value(c))
			}
			return t.equal(c)
		}))
	})
	conflict := " ON CONFLICT (" + words.Join(t.key, ", ", t.quoted) + ") DO "
	t.try = forRows(t.written, func(rows string) string { return t.insert(rows) + conflict + "NOTHING" })

	set := t.filter(t.written, func(c *column) bool { return !c.Identity })
	if t.exact && !t.triggered {
		set = slices.DeleteFunc(set, t.inKey)
	}
	switch {
	case oneByOne:
		t.put = t.updateOrInsert(set, matches)
	case len(set) == 0:
		t.put = t.try
	default:
		t.put = forRows(t.written, func(rows string) string {
			return t.insert(rows) + conflict + "UPDATE SET " + words.Join(set, ", ", func(c int) string { return t.quoted(c) + " = excluded." + t.quoted(c) })
		})
	}
}

// updateOrInsert puts one row. Its parts all see the table as it was before any of them.
func (t *table) updateOrInsert(set []int, matches string) statement {
	columns := slices.Concat(t.written, t.filter(t.key, func(c *column) bool { return c.Generated }))
	return forRows(columns, func(rows string) string {
		var steps []string
		kept, after := matches, ""
		if identities := t.identities(); len(identities) > 0 { // only a new row can have another identity
			unchanged := words.Join(identities, " AND ", t.equal)
			steps = append(steps, fmt.Sprintf("gone AS (DELETE FROM %s t USING %s WHERE %s AND (%s) IS NOT TRUE RETURNING 1)", t.only(), rows, matches, unchanged))
			kept, after = matches+" AND "+unchanged, " AND (SELECT count(*) FROM gone) >= 0"
		}
		if len(set) > 0 {
			assignments := words.Join(set, ", ", func(c int) string { return t.quoted(c) + " = " + t.value(c) })
			steps = append(steps, fmt.Sprintf("changed AS (UPDATE %s t SET %s FROM %s WHERE %s)", t.only(), assignments, rows, kept))
		}
		insert := fmt.Sprintf("%s WHERE NOT EXISTS (SELECT FROM %s t WHERE %s)%s", t.insert(rows), t.only(), kept, after)
		if len(steps) == 0 {
			return insert
		}
		return "WITH " + strings.Join(steps, ", ") + " " + insert
	})
}

func (t *table) insert(rows string) string {
	if len(t.written) == 0 {
		return "INSERT INTO " + t.name.SQL() + " DEFAULT VALUES"
	}
	return fmt.Sprintf("INSERT INTO %s AS t (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s",
		t.name.SQL(), words.Join(t.written, ", ", t.quoted), words.Join(t.written, ", ", t.value), rows)
}

// losslessStatement reads each value back from the column's type into the source's, and compares.
func (t *table) losslessStatement(i int) statement {
	c := &t.columns[i]
	back := c.source.base + "::text"
	if isNumber(c.Base) && isNumber(c.source.base) {
		back = "numeric"
		if c.Category == "A" {
			back = "numeric[]"
		}
	}
	return forRows([]int{i}, func(rows string) string {
		return fmt.Sprintf(`SELECT logplayer.fail('%s', format('column %%I is %%s, which would change %%L to %%L. Give it the type %%s', %s, %s, left(u.c%d, 80), left(%s::text, 80), %s))
			FROM %s WHERE %[5]s::text::%[8]s <> u.c%[4]d::%[8]s`, codeBadData, pg.Literal(c.Name), pg.Literal(c.Full), i, t.kept(i), pg.Literal(c.source.full), rows, back)
	})
}

func (t *table) quoted(c int) string { return pg.Quote(t.columns[c].Name) }

// value casts to the type with no length. Assignment then refuses what a cast would cut short.
func (t *table) value(c int) string { return fmt.Sprintf("u.c%d::%s", c, t.columns[c].Base) }

// kept is the value as the column would keep it.
func (t *table) kept(c int) string { return fmt.Sprintf("u.c%d::%s", c, t.columns[c].Full) }

func (t *table) equal(c int) string { return t.compared(c) + " " + t.value(c) }

// compared is a column and its equality operator.
func (t *table) compared(i int) string {
	c := &t.columns[i]
	stored := "t." + t.quoted(i)
	if c.Declared != c.Full { // a domain over an enum has no operators
		stored += "::" + c.Base
	}
	return stored + " " + cmp.Or(c.Equals, "=")
}
