package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// These steps are for a table whose rows are all about to be replaced, by a copy or a reseed.

// beginRefill is beginReshaping for a table whose rows are all to be replaced. It starts from the schema that the table
// really has, which is another than the log says after a skip, a seek or a reseed.
func (t *transaction) beginRefill(tab *table, kind string, to definition) (*reshaping, error) {
	r, err := t.beginReshaping(tab, kind, to)
	if had := r.recorded.schema; had.ID() != 0 && had.ID() != r.Before.ID() {
		r.Before, r.Replaced = had, true
	}
	r.refills = true
	if err != nil {
		return nil, err
	}
	return r, cmp.Or(t.claim(tab), t.send())
}

// dropOldKey drops the primary key of a table whose key has changed. One of the user's own choice stays.
func (r *reshaping) dropOldKey() (changed bool, err error) {
	successors := r.successors()
	var kept []string
	for _, name := range r.Before.Key() {
		kept = append(kept, successors[name])
	}
	if r.Before.ID() == 0 || slices.Equal(kept, r.after.schema.Key()) {
		return false, nil
	}
	var statements []string
	for _, x := range r.d.Indexes {
		if x.Primary != "" && slices.Equal(x.Keys, r.Before.Key()) {
			statements = append(statements, "ALTER TABLE "+r.tab.name.SQL()+" DROP CONSTRAINT "+x.Primary)
		}
	}
	return true, r.exec(statements...)
}

// addNewKey keeps the old rows if the key tells them apart.
func (r *reshaping) addNewKey() error {
	if len(r.after.key) == 0 || r.d.hasPrimaryKey() {
		return nil
	}
	add := addPrimaryKey(r.tab.name, r.after.key)
	err := r.attempt(func() error { return run(r.ctx, r.conn, add) }, isAboutValues)
	if errors.Is(err, errUndone) {
		return inOrder(r.discardRows, func() error { return r.exec(add) })
	}
	return cmp.Or(err, r.exec("SELECT")) // so that the table is described again
}

func isAboutValues(code string) bool { return code[:2] == "22" || code[:2] == "23" }

// discardRows deletes rows that cannot be matched with the new ones. If they have columns of the user's, it sets them aside.
func (r *reshaping) discardRows() error {
	if r.d.storedColumns() > len(r.schema.Columns()) {
		aside, err := r.freeName(pg.Name{Schema: pg.DroppedSchema, Table: r.tab.name.Table}, fmt.Sprint("_rows_", r.d.OID))
		if err := cmp.Or(err, createSchema(r.ctx, r.conn, aside.Schema)); err != nil {
			return err
		}
		if err := run(r.ctx, r.conn, "CREATE TABLE "+aside.SQL()+" AS SELECT * FROM "+r.tab.only()); err != nil {
			return err
		}
	}
	return r.exec("DELETE FROM " + r.tab.only())
}

// beforeRefill gives a table its new columns, partitions and key. The last step, setRequired, comes after its new rows.
func (r *reshaping) beforeRefill() error {
	if err := r.dropIndexes(); err != nil {
		return err
	}
	rekeyed, err := r.dropOldKey()
	if err == nil {
		err = inOrder(r.dropPartitions, r.dropGenerated, r.dropAndRename, r.retypeAndAdd, r.collate, r.addPartitions)
	}
	if err == nil && rekeyed {
		err = r.addNewKey()
	}
	if err != nil {
		return err
	}
	return r.setRequired(false)
}

// afterRefill adds the generated columns last, since their expressions could fail on the old rows.
func (r *reshaping) afterRefill() error {
	if err := inOrder(r.addGenerated, r.addIndexes); err != nil || r.Before.ID() == 0 { // a table that the user has made keeps its own constraints
		return err
	}
	return r.setRequired(true)
}

// defineForReseed makes a table, or brings it to the schema of a reseed, which is about to empty it.
func (t *transaction) defineForReseed(tab *table, to definition) error {
	kind, err := t.kindAfterVacating(tab, to)
	if err != nil {
		return err
	}
	if kind == "" {
		place := t.copyNames(tab.name)[0]
		return inOrder(func() error { return t.dropCopy(tab.name) }, func() error { return t.createLike(place, to) }, func() error { return t.promoteCopy(tab, place, to) })
	}
	r, err := t.beginRefill(tab, kind, to)
	if err == nil && r.Before.ID() != 0 && r.Before.ID() != to.schema.ID() {
		err = r.exec("DELETE FROM " + tab.only())
	}
	if err != nil {
		return err
	}
	return inOrder(r.beforeRefill, r.afterRefill, r.finish)
}
