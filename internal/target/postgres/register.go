package postgres

import (
	"slices"
	"strconv"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
)

// The table logplayer.tables says which tables a reseed empties and whose rows each one has.

// register records a table, and keeps two tables of the log from sharing it.
func (t *transaction) register(tab *table) error {
	// A row for another relation is about a table that was dropped or renamed.
	hasSchema := strconv.FormatBool(tab.id.schema != 0)
	_, err := query(t.ctx, t.conn, `INSERT INTO logplayer.tables AS noted VALUES ($1, $2, $3, $4, ARRAY(SELECT '' FROM `+tab.only()+` LIMIT 1), $5::text::regclass)
		ON CONFLICT (schema_name, table_name) DO UPDATE SET name_in_log = $3, has_schema = $4, writers = excluded.writers, relation = excluded.relation
		WHERE noted.relation IS DISTINCT FROM excluded.relation`, tab.name.Schema, tab.name.Table, tab.id.name, hasSchema, tab.name.SQL())
	if err != nil {
		return err
	}
	rows, err := query(t.ctx, t.conn, `SELECT name_in_log, CASE WHEN has_schema THEN 'a' ELSE 'no' END FROM logplayer.tables
		WHERE schema_name = $1 AND table_name = $2 AND (name_in_log, has_schema) <> ($3, $4)`, tab.name.Schema, tab.name.Table, tab.id.name, hasSchema)
	if err == nil && len(rows) > 0 {
		return reject(tab.name, "it holds the log's table %q with %s schema, so it cannot take this mutation of %q. Skip the entry, or rename the table",
			rows[0][0], rows[0][1], tab.id.name)
	}
	return err
}

// addWriterEvery is how often a log is added again to the writers of a table that it writes, since another log's
// reseed may have removed it.
const addWriterEvery = time.Second

// addWriter adds the transaction's log to a table's writers.
func (t *transaction) addWriter(tab *table) {
	if tab.lastWriter == t.log && time.Since(tab.lastWriterAt) < addWriterEvery {
		return
	}
	tab.lastWriter, tab.lastWriterAt = t.log, time.Now()
	t.queue(tab, `UPDATE logplayer.tables SET writers = writers || $3::text
		WHERE schema_name = $1 AND table_name = $2 AND ($3 = ANY (writers)) IS NOT TRUE`, texts(tab.name.Schema, tab.name.Table, t.log))
}

// claim makes a table the log's own before a truncate, or rejects that if it would remove others' rows.
// The nodes of a pool share their tables, which have no schema, so a truncate of one is meant for all.
func (t *transaction) claim(tab *table) error {
	if !t.reseeding {
		if err := t.send(); err != nil {
			return err
		}
		others, err := queryList(t.ctx, t.conn, `SELECT writer FROM logplayer.tables, unnest(writers) writer
			WHERE schema_name = $1 AND table_name = $2 AND writer <> $3 AND (has_schema OR writer = '') AND EXISTS (SELECT FROM `+tab.only()+`)`,
			tab.name.Schema, tab.name.Table, t.log)
		if err != nil {
			return t.keepError(tab, err)
		}
		if len(others) > 0 {
			return reject(tab.name, "%w", connector.ForeignRows{Logs: slices.DeleteFunc(others, func(log string) bool { return log == "" })})
		}
	}
	t.queue(tab, `UPDATE logplayer.tables SET writers = ARRAY[$3::text]
		WHERE schema_name = $1 AND table_name = $2 AND writers IS DISTINCT FROM ARRAY[$3::text]`, texts(tab.name.Schema, tab.name.Table, t.log))
	return nil
}
