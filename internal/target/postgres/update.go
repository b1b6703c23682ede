package postgres

import (
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// An update of a key, or of a table with no key, reaches the log as a delete and a put. Applied as such,
// it would lose the columns that only this table has, and fire the wrong triggers. In a table that has
// either, the two are therefore made one UPDATE again.

// needsRealUpdates reports whether an UPDATE differs here from a DELETE and an INSERT.
func (t *table) needsRealUpdates() bool {
	return (t.hasOwnColumns || t.triggered) && t.update.forOne != ""
}

// updateStatement takes the new row's columns, and after them those that find the old row. With a key,
// it changes nothing unless the old row is there and the new one is not.
func (t *table) updateStatement() statement {
	set := t.filter(t.written, func(c *column) bool { return !c.Identity })
	if len(set) == 0 || t.isKeyValue() || t.any(t.key, func(c *column) bool { return c.Generated }) {
		return statement{}
	}
	finding := t.key
	if len(t.key) == 0 {
		finding = t.written
	}
	s := statement{columns: slices.Clone(t.written)}
	for _, c := range finding {
		s.columns = append(s.columns, len(t.columns)+c)
	}
	next, old := rowsSQL(oneValue, t.written, 1), rowsSQL(oneValue, finding, len(t.written)+1)
	assignments := words.Join(set, ", ", func(c int) string { return t.quoted(c) + " = " + t.value(c) })
	update := fmt.Sprintf("UPDATE %s t SET %s FROM %s WHERE %s", t.only(), assignments, next, isFound)
	if len(t.key) == 0 {
		s.forOne = fmt.Sprintf("WITH found AS MATERIALIZED (%s), changed AS (%s) %s WHERE NOT EXISTS (SELECT FROM found)", t.findRow(old), update, t.insert(next))
		return s
	}
	matches := words.Join(t.key, " AND ", t.equal)
	s.forOne = fmt.Sprintf("WITH found AS MATERIALIZED (SELECT t.tableoid part, t.ctid place FROM %s t, %s WHERE %s LIMIT 1) %s AND NOT EXISTS (SELECT FROM %[1]s t WHERE %[3]s)",
		t.only(), old, matches, update)
	for _, c := range t.identities() {
		s.forOne += " AND " + t.equal(c)
	}
	return s
}

// update applies a delete and the put that replaces its row.
func (t *transaction) update(b *batch, e span.Entry, deleted, put span.Mutation) error {
	t.flushAll()
	old, err := t.rowFor(b, e, deleted)
	if err != nil {
		return err
	}
	if put.Partial() {
		return t.merge(b, old, put)
	}
	next, err := t.rowFor(b, e, put)
	if err != nil {
		return err
	}
	finding := b.key
	if len(b.key) == 0 {
		finding = b.all
	}
	// No UPDATE may set an identity column.
	if same(old, next, b.filter(finding, func(c *column) bool { return c.Identity })) {
		if len(b.key) > 0 && same(old, next, b.key) { // it has moved to a partition that this target takes too
			return t.mutate(b, e, put)
		}
		if t.tryUpdate(b.table, old, next) {
			return t.err
		}
	}
	if err := t.mutate(b, e, deleted); err != nil {
		return err
	}
	return t.mutate(b, e, put)
}

// tryUpdate reports false if the change is still to be made.
func (t *transaction) tryUpdate(tab *table, old, next pg.Row) bool {
	if len(tab.key) == 0 && !tab.triggered && same(old, next, tab.all) {
		return true
	}
	for _, check := range tab.lossless {
		t.queueAll(tab, check, []pg.Row{next})
	}
	t.queueEach(tab, tab.update, []pg.Row{slices.Concat(next, old)})
	return len(tab.key) == 0 || t.send() != nil || t.affected > 0
}
