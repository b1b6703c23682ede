package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/span"
)

// A copy's rows, and the changes that come with them, go to a table of their own, which takes the table's place at the
// end. While that table exists the copy has not ended, so each way to end it removes it last.

// The end of a copy builds a table with the suffix next, and gives the others to those that it is about to drop.
const nextSuffix, oldSuffix, usedSuffix = "_next", "_old", "_used"

func (a *alteration) dropLeftovers() error {
	return a.drop(a.copy+nextSuffix, a.copy+oldSuffix, a.copy+usedSuffix)
}

func (a *alteration) dropCopy() error {
	return a.drop(a.copy, a.copy+nextSuffix, a.copy+oldSuffix, a.copy+usedSuffix)
}

// replaced checks that a copy may replace the table, and compares the two. It returns nil if the table is missing.
func (a *alteration) replaced() (*reshaping, registration, error) {
	r, err := a.registrationFor(a.table, a.schema.Table(), true)
	if err == nil {
		err = a.checkOwnRows(a.table, r)
	}
	if err != nil {
		return nil, r, err
	}
	d, err := a.describe(a.table)
	if d == nil {
		return nil, r, err
	}
	change := a.Alteration
	if r.schema.ID() != change.Before.ID() { // it has missed a migration, or is the user's
		change = span.Alteration{Before: r.schema, Replaced: true}
	}
	reshaping, err := a.compare(d, change, a.schema)
	return reshaping, r, err
}

// beginCopy gives the copy the types that the user has chosen, so that each value is checked against those.
func (a *alteration) beginCopy() error {
	r, _, err := a.replaced()
	if err != nil {
		return err
	}
	d, err := a.design(a.schema)
	if r != nil {
		d = r.result()
	}
	if err == nil {
		err = a.dropCopy()
	}
	if err != nil {
		return err
	}
	return a.createTable(a.copy, d)
}

func (a *alteration) endCopy() error {
	rows, err := a.describe(a.copy)
	if err == nil {
		err = a.dropLeftovers()
	}
	if err == nil && rows != nil {
		err = a.showCopy(rows)
	}
	if err == nil {
		err = a.dropCopy()
	}
	if err != nil {
		return err
	}
	r, err := a.registrationFor(a.table, a.schema.Table(), true)
	if err != nil {
		return err
	}
	r.schema = a.schema
	return a.register(a.table, r)
}

// emptyForReseed is a copy with no rows, unless the table has its source's columns already.
func (a *alteration) emptyForReseed() error {
	r, err := a.registrationFor(a.table, a.schema.Table(), true)
	if err != nil {
		return err
	}
	if r.schema.ID() != a.schema.ID() {
		if err := a.beginCopy(); err != nil {
			return err
		}
		return a.endCopy()
	}
	if err := a.dropCopy(); err != nil {
		return err
	}
	r.writers = []string{a.log}
	if err := a.register(a.table, r); err != nil {
		return err
	}
	return a.exec("DELETE FROM " + a.qualified(a.table))
}

func (a *alteration) showCopy(rows *description) error {
	r, registered, err := a.replaced()
	if err != nil {
		return err
	}
	registered.writers = []string{a.log} // or a second attempt would take the copy's rows for somebody else's
	if err := a.register(a.table, registered); err != nil {
		return err
	}
	if r == nil {
		return a.rename(a.copy, a.table)
	}
	isReferenced, err := a.finds("SELECT 1 FROM information_schema.referential_constraints WHERE " + a.inDatabase("unique_constraint_schema") +
		" AND referenced_table_name = " + mysql.Literal(a.table))
	if err != nil {
		return err
	}
	// Triggers and foreign keys would go with the old table, and CREATE TABLE LIKE leaves them out.
	mustStay := isReferenced || r.table.hasTriggers || strings.Contains(r.table.definition, " FOREIGN KEY (")
	if !mustStay && r.isAsMade() {
		return a.rename(a.table, a.copy+oldSuffix, a.copy, a.table)
	}
	for i := range r.matches { // the user may have changed a type that could not hold a value
		if column, ok := rows.column(r.after.columns[i].Name); ok {
			r.matches[i].willBe = column.columnType
		}
	}
	clauses := r.clauses(make([]string, len(r.matches)))
	if mustStay && len(clauses) > 0 {
		return rejectUntil(a.table, "its source's columns have changed, and it cannot be replaced, since it has a trigger or a foreign key",
			"Drop those, or run: ALTER TABLE "+a.qualified(a.table)+" "+strings.Join(clauses, ", "))
	}
	return a.rebuild(r, clauses, mustStay)
}

// rename takes pairs of names, and renames all of them at once.
func (c *session) rename(names ...string) error {
	pairs := slices.Collect(slices.Chunk(names, 2))
	return c.exec("RENAME TABLE " + words.Join(pairs, ", ", func(pair []string) string { return c.qualified(pair[0]) + " TO " + c.qualified(pair[1]) }))
}

// isAsMade reports whether the target has made the table, and the user has added nothing to it.
func (r *reshaping) isAsMade() bool {
	d := r.table
	lines := len(r.before.columns) + min(len(r.before.index), 1)
	return strings.HasPrefix(d.comment, madeMark) && len(r.own) == 0 && len(d.columns) == len(r.before.columns) && strings.Count(d.definition, "\n") == lines+1
}

// rebuild fills a table like the user's with the copy's rows. That then takes the table's place, or if the table must
// stay, its rows do.
func (a *alteration) rebuild(r *reshaping, clauses []string, mustStay bool) error {
	table, next := a.qualified(a.table), a.qualified(a.copy+nextSuffix)
	statements := []string{"CREATE TABLE " + next + " LIKE " + table}
	if len(clauses) > 0 {
		statements = append(statements, "ALTER TABLE "+next+" "+strings.Join(clauses, ", "))
	}
	var columns, own []string
	for i, m := range r.matches {
		if !m.isGenerated {
			columns = append(columns, r.after.columns[i].Name)
		}
	}
	for _, column := range r.own {
		own = append(own, column.name)
	}
	list := func(prefix string, names []string) string {
		return words.Join(names, ", ", func(name string) string { return prefix + mysql.Quote(name) })
	}
	all := list("", slices.Concat(columns, own))
	fill := fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s n", next, list("", columns), list("n.", columns), a.qualified(a.copy))
	old, sameKey := a.copy+oldSuffix, r.sameKeySQL()
	var err error
	if len(own) > 0 && sameKey != "" {
		statements = append(statements, fmt.Sprintf("INSERT INTO %s (%s) SELECT %s, %s FROM %s n JOIN %s o ON %s",
			next, all, list("n.", columns), list("o.", own), a.qualified(a.copy), table, sameKey))
		fill += " WHERE NOT EXISTS (SELECT 1 FROM " + table + " o WHERE " + sameKey + ")"
	} else if len(own) > 0 { // the user's values cannot be matched with the new rows, so they are kept apart
		if old, err = a.keepOldRows(mustStay); err != nil {
			return err
		}
	}
	if err := a.exec(append(statements, fill)...); err != nil {
		return err
	}
	if mustStay {
		return a.exec("DELETE FROM "+table, fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", table, all, next), "COMMIT")
	}
	return a.rename(a.table, old, a.copy+nextSuffix, a.table, a.copy, a.copy+usedSuffix)
}

// keepOldRows returns the name under which the old table is to be kept. It copies one that must stay.
func (a *alteration) keepOldRows(mustStay bool) (string, error) {
	table := a.qualified(a.table)
	if hasRows, err := a.finds("SELECT 1 FROM " + table); !hasRows {
		return a.copy + oldSuffix, err
	}
	name, err := a.droppedName(a.table)
	if err == nil && mustStay {
		err = a.exec("CREATE TABLE "+a.qualified(name)+" LIKE "+table, "INSERT IGNORE INTO "+a.qualified(name)+" SELECT * FROM "+table)
	}
	return name, err
}

// sameKeySQL returns the condition that a new row n is an old row o, or "" if that cannot be told.
func (r *reshaping) sameKeySQL() string {
	var names, conditions []string
	for _, place := range r.after.key {
		m := r.matches[place]
		if m.name == "" || m.Family() != m.willBe.Family() || m.collation != m.willBe.collation {
			return ""
		}
		names, conditions = append(names, m.name), append(conditions, "n."+mysql.Quote(r.after.columns[place].Name)+" = o."+mysql.Quote(m.name))
	}
	if !r.table.hasUniqueIndexOn(names) {
		return ""
	}
	return strings.Join(conditions, " AND ")
}
