package postgres

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// The table logplayer.tables says which tables a reseed empties and whose rows each one has.

// register records a table, and keeps two tables of the log from sharing it.
func (t *transaction) register(tab *table) error {
	// A row for another relation is about a table that was dropped or renamed.
	hasSchema := strconv.FormatBool(tab.id.schema != 0 && tab.records == nil) // only a source's counts
	_, err := query(t.ctx, t.conn, `INSERT INTO logplayer.tables AS noted VALUES ($1, $2, $3, $4, ARRAY(SELECT '' FROM `+tab.only()+` LIMIT 1), $5::text::regclass)
		ON CONFLICT (schema_name, table_name) DO UPDATE SET name_in_log = $3, has_schema = $4, writers = excluded.writers, relation = excluded.relation, schema = NULL, structure = NULL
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

// A registration is what logplayer.tables says of a table that exists.
type registration struct {
	// isOwn means that the log has written it, and no other has since it was last emptied.
	isOwn bool
	// schema is the source's that it last had. Its ID is 0 if that is not known.
	schema span.Schema
	// structure is nil if that is not known.
	structure *pb.PostgresTable
}

func (t *transaction) registration(name pg.Name) (registration, error) {
	return readRegistration(t.ctx, t.conn, name, t.log)
}

func readRegistration(ctx context.Context, conn *pgconn.PgConn, name pg.Name, log string) (r registration, err error) {
	rows, err := query(ctx, conn, `SELECT has_schema AND coalesce(writers <@ ARRAY[$3::text], true), encode(schema, 'hex'), encode(structure, 'hex') FROM `+writtenTables+`
		WHERE schema_name = $1 AND table_name = $2 AND relation = c.oid`, name.Schema, name.Table, log)
	if err != nil || len(rows) == 0 {
		return r, err
	}
	r.isOwn = string(rows[0][0]) == "t"
	if rows[0][1] == nil {
		return r, nil
	}
	r.structure = new(pb.PostgresTable)
	schema, _ := hex.AppendDecode(nil, rows[0][1]) // the server has encoded them
	structure, _ := hex.AppendDecode(nil, rows[0][2])
	r.schema, err = span.DecodeSchema(schema)
	return r, cmp.Or(err, proto.Unmarshal(structure, r.structure))
}

// record stores what a table has been given, and links it with the tables that it inherits from or that inherit from it.
func (t *transaction) record(name pg.Name, to definition) error {
	was, err := t.registration(name)
	if err == nil {
		err = t.followInheritance(name, was.structure, to.structure)
	}
	if err != nil {
		return err
	}
	_, err = query(t.ctx, t.conn, "UPDATE logplayer.tables SET schema = $3, structure = $4 WHERE schema_name = $1 AND table_name = $2",
		name.Schema, name.Table, string(appendBytea(nil, to.schema.Bytes())), string(appendBytea(nil, to.Postgres)))
	return err
}
