package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A reshaping takes a table from one of its source's schemas to another. It touches only the columns that those have.
// Each step looks at the table as it is, since the user may have made the same change here.
type reshaping struct {
	*transaction
	definition
	tab *table
	d   description
	// recorded is the table's registration from before.
	recorded registration
	after    layout // only its schema is set until the types have been made
	// refills means that all rows are about to be replaced, so their present values do not matter.
	refills    bool
	unrequired []string // the columns that have lost their NOT NULL until then
}

// beginReshaping locks a table of some relkind.
func (t *transaction) beginReshaping(tab *table, kind string, to definition) (r *reshaping, err error) {
	r = &reshaping{transaction: t, definition: to, tab: tab, after: layout{schema: to.schema}}
	r.d, err = t.lockLive(tab, kind)
	if err == nil {
		r.recorded, err = t.registration(tab.name)
	}
	return r, err
}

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

func (r *reshaping) finish() error { return r.record(r.tab.name, r.definition) }

// keptMark is the comment on a column that the source has dropped, and that `keep_dropped` has kept.
const keptMark = "Dropped at the source, and kept by LogPlayer"

// exec runs statements, and describes the table again.
func (r *reshaping) exec(statements ...string) (err error) {
	if len(statements) > 0 {
		r.d, err = r.alter(r.tab.name, strings.Join(statements, "; "))
	}
	return err
}

// alterColumn returns a statement about a column. One that is inherited can only be changed in the table that it comes from.
func (r *reshaping) alterColumn(a attribute, format string, args ...any) (statement string, err error) {
	owner := r.tab.name.SQL()
	if a.Inherited {
		owner, err = queryValue(r.ctx, r.conn, `WITH RECURSIVE above(oid) AS (
				SELECT $1::regclass::oid UNION SELECT inhparent FROM above JOIN pg_inherits ON inhrelid = oid)
			SELECT oid::regclass FROM above JOIN pg_attribute ON attrelid = oid WHERE attname = $2 AND attinhcount = 0`, owner, a.Name)
		clear(r.tables)
	}
	return "ALTER TABLE " + owner + " " + fmt.Sprintf(format, append([]any{pg.Quote(a.Name)}, args...)...), err
}

// A script collects statements, and the first error in making them.
type script struct {
	statements []string
	err        error
}

func (s *script) add(statement string, err error) {
	s.statements, s.err = append(s.statements, statement), cmp.Or(s.err, err)
}

func (r *reshaping) run(s script) error {
	if s.err != nil {
		return s.err
	}
	return r.exec(s.statements...)
}

// successors returns the name that each of the earlier columns has now, or none if it is dropped.
func (r *reshaping) successors() map[string]string {
	names := map[string]string{}
	for _, c := range r.after.schema.Columns() {
		if old, ok := r.Previous(c); ok {
			names[old.Name] = c.Name
		}
	}
	return names
}

func (r *reshaping) dropAndRename() error {
	var drops, away, back script
	successors := r.successors()
	for i, old := range r.Before.Columns() {
		a, isHere := r.d.attribute(old.Name)
		switch next, stays := successors[old.Name]; {
		case !isHere || next == old.Name:
		case !stays && r.keepDropped:
			drops.add(r.alterColumn(a, "ALTER COLUMN %s DROP NOT NULL"))
			drops.add(fmt.Sprintf("COMMENT ON COLUMN %s.%s IS '%s'", r.tab.name.SQL(), pg.Quote(a.Name), keptMark), nil)
		case !stays:
			drops.add(r.alterColumn(a, "DROP COLUMN %s"))
		default: // by way of another name, since two may have swapped theirs
			passing := fmt.Sprint("logplayer_passing_", i)
			away.add(r.alterColumn(a, "RENAME COLUMN %s TO %s", passing))
			back.add(r.alterColumn(a, "RENAME COLUMN %[2]s TO %[3]s", passing, pg.Quote(next)))
		}
	}
	if err := cmp.Or(away.err, r.run(drops)); err != nil {
		return err
	}
	return cmp.Or(r.run(away), r.moveKeptAside(), r.run(back))
}

// moveKeptAside renames the kept columns whose names the source uses again.
func (r *reshaping) moveKeptAside() error {
	rows, err := query(r.ctx, r.conn, "SELECT attname, attnum FROM pg_attribute WHERE attrelid = $1::regclass AND col_description(attrelid, attnum) = $2",
		r.tab.name.SQL(), keptMark)
	s := script{err: err}
	for _, row := range rows {
		a, _ := r.d.attribute(string(row[0]))
		if slices.ContainsFunc(r.after.schema.Columns(), func(c span.Column) bool { return c.Name == a.Name }) {
			s.add(r.alterColumn(a, "RENAME COLUMN %s TO %s", pg.Quote(withSuffix(a.Name, "_dropped_"+string(row[1])))))
		}
	}
	return r.run(s)
}

// hasSourceType reports whether a column still has the type that the earlier schema gave it, and not one of the user's choice.
func hasSourceType(a attribute, before layout, old string) bool {
	i := before.place(old)
	return i >= 0 && (a.Declared == before.types[i].declared || a.Declared == before.types[i].full)
}

func (r *reshaping) retypeAndAdd() (err error) {
	r.after, err = r.layOut(r.tab.name, r.after.schema, true)
	if err != nil {
		return err
	}
	before, err := r.layOutBefore(r.tab.name, r.Alteration)
	if err != nil {
		return err
	}
	defaults, err := r.defaults()
	var additions script
	for i := 0; err == nil && i < len(r.after.columns); i++ {
		c, typ := r.after.columns[i], r.after.types[i].declared
		old, wasThere := r.Previous(c)
		switch a, isHere := r.d.attribute(c.Name); {
		case !isHere:
			additions.statements = append(additions.statements, r.addColumn(c, typ, defaults[c.Name])...)
		case !wasThere && !r.refills && !a.Generated:
			additions.add(fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s::text IS DISTINCT FROM %[3]s::%[4]s::text",
				r.tab.only(), pg.Quote(c.Name), cmp.Or(defaults[c.Name], "NULL"), a.Full), nil)
		case wasThere && a.Declared != typ && hasSourceType(a, before, old.Name) && before.types[before.place(old.Name)].declared != typ:
			err = r.retype(a, typ)
		}
	}
	return cmp.Or(err, r.run(additions))
}

// layOutBefore has no columns for a table that is new.
func (t *transaction) layOutBefore(name pg.Name, a span.Alteration) (layout, error) {
	if a.Before.ID() == 0 {
		return layout{}, nil
	}
	return t.layOut(name, a.Before, false)
}

// defaults returns the value of old rows in each added column, as SQL, unless it is NULL.
func (r *reshaping) defaults() (map[string]string, error) {
	values := map[string]string{}
	if r.Defaults == nil {
		return values, nil
	}
	probe := table{columns: make([]column, len(r.after.columns))}
	for i, c := range r.after.columns {
		probe.columns[i].Name = c.Name
	}
	row := make(pg.Row, len(probe.columns))
	err := probe.decodeAny(new(arena), r.Defaults, nil, row)
	for i, c := range r.after.columns {
		a, isHere := r.d.attribute(c.Name)
		if err == nil && row[i] != nil && pg.HasAmounts(c) && (pg.IsMoney(a.Base) || !isHere && pg.IsMoney(r.after.types[i].declared)) {
			row[i], err = pg.MoneyText(row[i], r.after.moneyScale)
		}
		if row[i] != nil {
			values[c.Name] = pg.Literal(string(row[i]))
		}
	}
	if err != nil {
		return nil, reject(r.tab.name, "the defaults of its new columns: %w", err)
	}
	return values, nil
}

// addColumn writes no row, since PostgreSQL keeps the value of the old ones in its catalog.
func (r *reshaping) addColumn(c span.Column, typ, value string) []string {
	add := fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s %s", r.tab.name.SQL(), pg.Quote(c.Name), typ)
	if value == "" {
		return []string{add}
	}
	add += " DEFAULT " + value
	if c.Required {
		add += " NOT NULL"
	}
	return []string{add, fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s DROP DEFAULT", r.tab.name.SQL(), pg.Quote(c.Name))}
}

// retype keeps the values if they convert, so that rows keep their keys and so the user's own columns.
func (r *reshaping) retype(a attribute, typ string) error {
	var s script
	if !r.refills {
		s.add(r.alterColumn(a, "ALTER COLUMN %s TYPE %s", typ))
		return r.run(s)
	}
	convert, err := r.alterColumn(a, "ALTER COLUMN %s TYPE %s USING %[1]s::text::%[2]s", typ)
	if err == nil {
		err = r.attempt(func() error { return run(r.ctx, r.conn, convert) }, func(code string) bool { return code[:2] == "22" || code[:2] == "23" })
	}
	if errors.Is(err, errUndone) {
		err = nil
		if slices.Contains(r.after.key, a.Name) {
			s.add("DELETE FROM "+r.tab.only(), nil)
		} else {
			s.add(r.alterColumn(a, "ALTER COLUMN %s DROP NOT NULL"))
		}
		s.add(r.alterColumn(a, "ALTER COLUMN %s TYPE %s USING NULL", typ))
		if a.NotNull {
			r.unrequired = append(r.unrequired, a.Name)
		}
	}
	s.add("SELECT", err) // so that the table is described again either way
	return r.run(s)
}

// require follows the source's changes of NOT NULL. One that is the user's own, or that the user has dropped, stays so.
func (r *reshaping) require() error { return cmp.Or(r.setRequired(false), r.setRequired(true)) }

func (r *reshaping) setRequired(required bool) error {
	var s script
	for _, c := range r.after.schema.Columns() {
		old, _ := r.Previous(c)
		a, _ := r.d.attribute(c.Name)
		isNews := old.Required != c.Required || slices.Contains(r.unrequired, c.Name)
		if isNews && c.Required == required && a.NotNull != required && !a.Identity {
			s.add(r.alterColumn(a, "ALTER COLUMN %s %s NOT NULL", map[bool]string{true: "SET", false: "DROP"}[required]))
		}
	}
	return r.run(s)
}

// dropOldKey empties a table whose key has changed, and drops its primary key. One of the user's own choice stays.
func (r *reshaping) dropOldKey() (changed bool, err error) {
	successors := r.successors()
	var kept []string
	for _, name := range r.Before.Key() {
		kept = append(kept, successors[name])
	}
	if r.Before.ID() == 0 || slices.Equal(kept, r.after.schema.Key()) {
		return false, nil
	}
	statements := []string{"DELETE FROM " + r.tab.only()}
	for _, x := range r.d.Indexes {
		if x.Primary != "" && slices.Equal(x.Keys, r.Before.Key()) {
			statements = append(statements, "ALTER TABLE "+r.tab.name.SQL()+" DROP CONSTRAINT "+x.Primary)
		}
	}
	return true, r.exec(statements...)
}

func (r *reshaping) addNewKey() error {
	if len(r.after.key) > 0 && !r.d.hasPrimaryKey() {
		return r.exec(addPrimaryKey(r.tab.name, r.after.key))
	}
	return nil
}

// beforeRefill gives a table its new columns, partitions and key. The last step, setRequired, comes after its new rows.
func (r *reshaping) beforeRefill() error {
	rekeyed, err := r.dropOldKey()
	if err == nil {
		err = inOrder(r.dropPartitions, r.dropGenerated, r.dropAndRename, r.retypeAndAdd, r.addPartitions)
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
	if err := r.addGenerated(); err != nil || r.Before.ID() == 0 { // a table that the user has made keeps its own constraints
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
