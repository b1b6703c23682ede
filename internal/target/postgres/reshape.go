package postgres

import (
	"cmp"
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
		case !stays && r.KeepDropped:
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
			s.add(r.alterColumn(a, "RENAME COLUMN %s TO %s", pg.Quote(pg.WithSuffix(a.Name, "_dropped_"+string(row[1])))))
		}
	}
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
			s.add(r.alterColumn(a, "ALTER COLUMN %s %s", nullability(required)))
		}
	}
	return r.run(s)
}

func nullability(required bool) string {
	if required {
		return "SET NOT NULL"
	}
	return "DROP NOT NULL"
}
