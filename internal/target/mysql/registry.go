package mysql

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// A registration says which table of the log a table here holds, and whose rows it has. A reseed empties all that have one.
type registration struct {
	// nameInLog is empty for a table that has none.
	nameInLog string
	// hasSchema means that it is a source's.
	hasSchema bool
	// writers are the logs whose rows it has, with "" for rows that were there before.
	writers []string
	// schema is the source's that it was last given. Its ID is 0 if there is none.
	schema span.Schema
}

func (c *session) registration(table string) (r registration, err error) {
	rows, err := c.query("SELECT name_in_log, has_schema, writers, source_schema FROM " + c.qualified(registryTable) + " WHERE name = " + bytesLiteral(table))
	if err != nil || len(rows) == 0 {
		return r, err
	}
	r.nameInLog, r.hasSchema = rows[0][0], rows[0][1] == "1"
	if rows[0][3] != "" {
		r.schema, err = span.DecodeSchema([]byte(rows[0][3]))
	}
	return r, cmp.Or(err, json.Unmarshal([]byte(rows[0][2]), &r.writers))
}

func (c *session) register(table string, r registration) error {
	writers, _ := json.Marshal(r.writers) // they are strings
	return c.exec(fmt.Sprintf("REPLACE INTO %s VALUES (%s, %s, %t, %s, %s)", c.qualified(registryTable),
		bytesLiteral(table), bytesLiteral(r.nameInLog), r.hasSchema, bytesLiteral(writers), bytesLiteral(r.schema.Bytes())))
}

func (c *session) unregister(table string) error {
	return c.exec("DELETE FROM " + c.qualified(registryTable) + " WHERE name = " + bytesLiteral(table))
}

// registrationFor returns what a table's registration is, or would be if it were written now. It keeps two tables of
// the log from sharing it.
func (c *session) registrationFor(table, nameInLog string, hasSchema bool) (registration, error) {
	fresh := registration{nameInLog: nameInLog, hasSchema: hasSchema}
	if exists, err := c.exists(table); !exists { // any registration is of one that the user has dropped
		return fresh, err
	}
	r, err := c.registration(table)
	switch {
	case err != nil || r.nameInLog == nameInLog && r.hasSchema == hasSchema:
		return r, err
	case r.nameInLog != "" && len(r.writers) > 0:
		kinds := map[bool]string{true: "a source's table", false: "the table"}
		return r, rejectUntil(table, fmt.Sprintf("it holds %s %q, so it cannot also hold %s %q", kinds[r.hasSchema], r.nameInLog, kinds[hasSchema], nameInLog),
			"Leave one of them out of the target's tables, or give it another name with `as` in its source. Then reseed the target")
	}
	hasRows, err := c.finds("SELECT 1 FROM " + c.qualified(table))
	if hasRows {
		fresh.writers = []string{""}
	}
	return fresh, err
}

// isOnlyOf reports whether no other log, and nobody before that, has written the table.
func (r registration) isOnlyOf(log string) bool {
	return !slices.ContainsFunc(r.writers, func(writer string) bool { return writer != log })
}

// checkOwnRows rejects the removal of all rows if that would remove others'. The nodes of a pool share their tables,
// which have no schema, so a truncate of one is meant for all.
func (w *writer) checkOwnRows(table string, r registration) error {
	if w.isReseed || r.isOnlyOf(w.log) || !r.hasSchema && !slices.Contains(r.writers, "") {
		return nil
	}
	if hasRows, err := w.finds("SELECT 1 FROM " + w.qualified(table)); !hasRows {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(r.writers), func(log string) bool { return log == "" || log == w.log })
	return reject(table, "%w", connector.ForeignRows{Logs: others})
}

// empty deletes rows, since TRUNCATE would commit by itself. A copy that a crash leaves behind is dropped when its table is next filled.
func (w *writer) empty(to span.Position) error {
	tables, err := w.listOwn("SELECT name FROM " + w.qualified(registryTable))
	if err != nil {
		return err
	}
	for _, table := range tables {
		if err := w.exec("DELETE FROM " + w.qualified(table)); err != nil && !isMissing(err) {
			return fmt.Errorf("table %q: %w", table, err)
		}
	}
	if err := w.exec("DELETE FROM "+w.qualified(positionsTable), "UPDATE "+w.qualified(registryTable)+" SET writers = '[]'"); err != nil {
		return err
	}
	copies, err := w.listOwn("SELECT table_name FROM information_schema.tables WHERE " + w.inDatabase("table_schema") + " AND table_name REGEXP '^" + copyPrefix + "'")
	if err != nil {
		return err
	}
	if err := w.commit(progress{position: to}); err != nil {
		return err
	}
	return w.drop(copies...)
}
