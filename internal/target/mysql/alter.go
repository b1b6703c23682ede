package mysql

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// An alteration is one step of an entry. A crash may come after any of its statements, and it then runs again from its
// start. What it writes after its last DDL is committed together with the progress.
type alteration struct {
	*writer
	span.Alteration
	schema span.Schema
	// table is the name here, and copy that of the table for its copy's rows.
	table, copy string
}

func (w *writer) alter(e span.Entry, m span.Mutation) (err error) {
	a := &alteration{writer: w, copy: w.copyName(m.Table())}
	var known bool
	if a.schema, known = e.Schema(m); !known {
		return fmt.Errorf("entry %d came without the schema of table %q", e.Index(), m.Table())
	}
	if a.table, err = w.tableName(m.Table(), a.schema); err != nil {
		return err
	}
	if m.Op() == span.OpTruncate {
		return aboutTable(a.table, a.emptyForReseed())
	}
	if a.Alteration, err = m.Alteration(); err != nil {
		return shard.Reject(err)
	}
	switch {
	case a.Kind == span.BeginCopy:
		err = a.beginCopy()
	case a.Kind == span.EndCopy:
		err = a.endCopy()
	case a.Kind == span.CancelCopy:
		err = a.dropCopy()
	case a.Kind == span.DropTable:
		err = a.dropTable()
	case a.Kind != span.ChangeTable:
		err = reject(a.table, "the MySQL target does not follow single partitions")
	case m.Copy() == span.NoCopy: // one in a copy changes only what PostgreSQL has besides the schema
		err = a.changeTable()
	}
	if isAboutData(err) && !isRejection(err) { // a skip would leave the table wrong
		return rejectUntil(a.table, "it cannot follow its source's migration: "+err.Error(),
			"Drop or change what is in its way in the target, or leave the table out of the target's tables. It then goes on by itself")
	}
	return aboutTable(a.table, err)
}

func (a *alteration) dropTable() error {
	if err := a.dropCopy(); err != nil {
		return err
	}
	r, err := a.registration(a.table)
	if err != nil || r.nameInLog != a.schema.Table() || !r.hasSchema || !r.isOnlyOf(a.log) {
		return err
	}
	if err := a.setAside(a.table); err != nil {
		return err
	}
	return a.unregister(a.table)
}

// setAside renames a table, if it is there, for the user to delete.
func (c *session) setAside(table string) error {
	if exists, err := c.exists(table); !exists {
		return err
	}
	name, err := c.droppedName(table)
	if err != nil {
		return err
	}
	return c.exec("RENAME TABLE " + c.qualified(table) + " TO " + c.qualified(name))
}

var stepMark = regexp.MustCompile(` ?\[logplayer [0-9a-f]{16}\]$`)

// mark goes into the table's comment with the ALTER TABLE, and so tells whether that has been run. The columns cannot:
// they look the same after one is dropped, the next takes its name, and a third takes that one's.
func (a *alteration) mark() string {
	return fmt.Sprintf("[logplayer %016x]", xxhash.Sum64(fmt.Appendf(a.at.unfinished.Bytes(), "%d %s", a.at.next, a.log)))
}

func (a *alteration) changeTable() error {
	from, formerName := a.table, a.schema.Table()
	var err error
	if a.Before.ID() != 0 {
		formerName = a.Before.Table()
		if from, err = a.tableName(formerName, a.Before); err != nil {
			return err
		}
	}
	r, err := a.registrationFor(from, formerName, true)
	if err != nil {
		return err
	}
	d, err := a.tableToChange(from, r)
	if d == nil { // its next row makes it
		return err
	}
	if !strings.HasSuffix(d.comment, a.mark()) {
		if err := a.reshape(d); err != nil {
			return err
		}
	}
	for _, l := range a.Relabels {
		column := mysql.Quote(l.Column)
		if err := a.exec(fmt.Sprintf("UPDATE %s SET %s = %s WHERE CAST(CONVERT(%[2]s USING utf8mb4) AS BINARY) = %[4]s",
			a.qualified(a.table), column, mysql.Literal(l.To), bytesLiteral(l.From))); err != nil {
			return err
		}
	}
	if stored, err := a.registration(from); err != nil {
		return err
	} else if stored.nameInLog == formerName { // also if an earlier attempt has renamed the table
		r = stored
	}
	r.nameInLog, r.schema = a.schema.Table(), a.schema
	if err := a.unregister(from); err != nil {
		return err
	}
	return a.register(a.table, r)
}

// tableToChange finds the table under its former name, or else under its new one. It makes room for a rename.
func (a *alteration) tableToChange(from string, r registration) (*description, error) {
	d, err := a.describe(from)
	if err != nil || from == a.table {
		return d, err
	}
	there, err := a.describe(a.table)
	switch {
	case err != nil || d == nil && there != nil: // an earlier attempt has renamed it, or the user has
		return there, err
	case d == nil || !r.isOnlyOf(a.log):
		return nil, rejectUntil(a.table, fmt.Sprintf("it was renamed from %q, whose rows are not here", from), "Reseed the target")
	case there == nil:
		return d, nil
	}
	other, err := a.registrationFor(a.table, a.schema.Table(), true)
	if err == nil {
		err = a.checkOwnRows(a.table, other)
	}
	if err == nil {
		err = a.setAside(a.table)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// reshape changes the columns and the name in one statement, which the server runs whole or not at all.
func (a *alteration) reshape(d *description) error {
	r, err := a.compare(d, a.Alteration, a.schema)
	if err != nil {
		return err
	}
	defaults, err := r.defaults(a.Defaults)
	if err != nil {
		return err
	}
	for i, match := range r.matches {
		if match.isAdopted && !match.isGenerated && a.Before.ID() != 0 {
			if err := a.fill(d, match.attribute, defaults[i]); err != nil {
				return err
			}
		}
	}
	clauses := r.clauses(defaults)
	if d.name != a.table {
		clauses = append(clauses, "RENAME TO "+a.qualified(a.table))
	}
	if len(clauses) == 0 {
		return nil
	}
	comment := strings.TrimSpace(stepMark.ReplaceAllString(d.comment, "") + " " + a.mark())
	return a.exec(fmt.Sprintf("ALTER TABLE %s COMMENT = %s, %s", a.qualified(d.name), appendString(nil, []byte(comment)), strings.Join(clauses, ", ")))
}

// fill gives the old rows their value in a new column that the user has added ahead of the source. The literal is "" for NULL.
func (a *alteration) fill(d *description, column attribute, literal string) error {
	table, name := a.qualified(d.name), mysql.Quote(column.name)
	differs := name + " <> " + literal
	if literal == "" {
		differs = name + " IS NOT NULL"
	}
	hasOthers, err := a.finds("SELECT 1 FROM " + table + " WHERE " + differs)
	if hasOthers {
		return rejectUntil(d.name, fmt.Sprintf("its source has added a column %q, and it has one of its own with other values", column.name), "Rename or drop that column")
	} else if err != nil || literal == "" {
		return err
	}
	return a.exec(fmt.Sprintf("UPDATE %s SET %s = %s", table, name, literal))
}
