package postgres

import (
	"cmp"
	"context"
	_ "embed" // for the SQL files
	"encoding/hex"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

const (
	ownSchema = "logplayer"
	format    = "2"

	// lockCreation makes players take turns at creating anything. The number is "logplayr" in ASCII.
	lockCreation = "SELECT pg_advisory_xact_lock(x'6c6f67706c617972'::bigint)"
)

//go:embed layout.sql
var layoutSQL string

// fromFormat1 gives the tables that are there to the log that feeds the database. If there are several,
// each table is left to the first that writes it.
const fromFormat1 = `ALTER TABLE logplayer.tables ADD writers text[], ADD relation regclass, ADD schema bytea, ADD structure bytea;
	CREATE TABLE logplayer.pieces (log text, op text, place bigint, bytes bytea NOT NULL, PRIMARY KEY (log, op, place));
	CREATE TABLE logplayer.owed_indexes (relation regclass NOT NULL, id bigint NOT NULL);
	UPDATE logplayer.tables SET writers = (SELECT array_agg(log) FROM logplayer.positions HAVING count(*) = 1),
		relation = (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = schema_name AND relname = table_name);
	UPDATE logplayer.format SET version = 2;`

// kindOf returns a relation's relkind, or "" if there is none. Unlike to_regclass, it asks the
// snapshot and not the session's cache.
func kindOf(ctx context.Context, conn *pgconn.PgConn, name pg.Name) (string, error) {
	return queryValue(ctx, conn, `SELECT relkind FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2`,
		name.Schema, name.Table)
}

func columnNames(ctx context.Context, conn *pgconn.PgConn, name pg.Name) ([]string, error) {
	return queryList(ctx, conn, `SELECT attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
		WHERE nspname = $1 AND relname = $2 AND attnum > 0 AND NOT attisdropped`, name.Schema, name.Table)
}

// storedFormat returns the version of the target's own tables, or "" if the database lacks them. One
// that this release does not know is an error.
func storedFormat(ctx context.Context, conn *pgconn.PgConn) (string, error) {
	if kind, err := kindOf(ctx, conn, pg.Name{Schema: ownSchema, Table: "format"}); kind == "" {
		return "", err
	}
	if kind, err := kindOf(ctx, conn, pg.Name{Schema: ownSchema, Table: "cut_over"}); kind != "" || err != nil {
		return "", cmp.Or(err, errCutOver)
	}
	version, err := queryValue(ctx, conn, "SELECT version FROM logplayer.format")
	if err == nil && version != format && version != "1" {
		return "", problem.Errorf("the schema logplayer has format %q, and this release reads formats up to %s", version, format).
			Fix("Run the release that wrote it")
	}
	return version, err
}

// ensureOwnSchema makes the target's own tables, or brings them up to date. After an error, close the connection.
func ensureOwnSchema(ctx context.Context, conn *pgconn.PgConn) error {
	if version, err := storedFormat(ctx, conn); version == format || err != nil {
		return err
	}
	if err := run(ctx, conn, "BEGIN; "+lockCreation); err != nil {
		return err
	}
	switch version, err := storedFormat(ctx, conn); {
	case err != nil:
		return err
	case version == format:
		return run(ctx, conn, "COMMIT")
	case version != "":
		err := run(ctx, conn, fromFormat1+"COMMIT")
		if pg.Code(err) == codeNoPrivilege {
			return problem.Errorf("the schema logplayer has format %s, and only its owner can upgrade it", version).
				Fix("As that role, run: BEGIN; %s COMMIT;", strings.Join(strings.Fields(fromFormat1), " "))
		}
		return err
	}
	if err := createSchema(ctx, conn, ownSchema); err != nil {
		return err
	}
	return run(ctx, conn, layoutSQL+"COMMIT")
}

// createSchema looks first, since even CREATE SCHEMA IF NOT EXISTS takes a privilege.
func createSchema(ctx context.Context, conn *pgconn.PgConn, name string) error {
	if found, err := queryValue(ctx, conn, "SELECT true FROM pg_namespace WHERE nspname = $1", name); found != "" || err != nil {
		return err
	}
	return run(ctx, conn, "CREATE SCHEMA "+pg.Quote(name))
}

func readPosition(ctx context.Context, conn *pgconn.PgConn, log string) (span.Position, error) {
	if version, err := storedFormat(ctx, conn); version == "" {
		return span.Position{}, err
	}
	digits, err := queryValue(ctx, conn, "SELECT encode(position, 'hex') FROM logplayer.positions WHERE log = $1", log)
	if err != nil {
		return span.Position{}, err
	}
	stored, err := hex.DecodeString(digits)
	if err != nil {
		return span.Position{}, err
	}
	return span.ParsePosition(stored)
}

// lockAllLogs waits for every other commit, and keeps new ones out, since each begins by moving its position.
const lockAllLogs = `LOCK TABLE logplayer.positions IN EXCLUSIVE MODE`

// A second player waits for the row's lock, and then compares against the position that the first has stored.
const (
	addPosition = `INSERT INTO logplayer.positions VALUES ($1, '') ON CONFLICT DO NOTHING`
	setPosition = `WITH moved AS (UPDATE logplayer.positions SET position = $3 WHERE log = $1 AND position = $2 RETURNING 1)
		SELECT logplayer.fail('` + codeMoved + `', 'another player has moved the position') WHERE NOT EXISTS (SELECT FROM moved)`
)

// advance compares and sets the position.
func (t *transaction) advance(s span.Span) {
	t.from = s.From()
	if s.From().IsEmpty() {
		t.queue(nil, addPosition, texts(t.log))
	}
	t.queue(nil, setPosition, [][]byte{[]byte(t.log), storedPosition(s.From()), storedPosition(s.To())})
}

func storedPosition(pos span.Position) []byte {
	if pos.IsEmpty() {
		return []byte{}
	}
	return appendBytea(nil, pos.Bytes())
}

func appendBytea(b, value []byte) []byte { return hex.AppendEncode(append(b, `\x`...), value) }
