package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// Examine returns the log's position, or what would keep the target from working. It changes nothing.
func Examine(ctx context.Context, url pg.URL, log string) (span.Position, error) {
	conn, err := connect(ctx, url)
	if err != nil {
		return span.Position{}, pg.Plain(err)
	}
	defer closeConn(conn)
	if err := checkPrivileges(ctx, conn); err != nil {
		return span.Position{}, pg.Plain(err)
	}
	pos, err := readPosition(ctx, conn, log)
	return pos, pg.Plain(err)
}

// Each of these lists privileges that the role lacks, as GRANT spells them.
const (
	missingForOwnSchema = `
		SELECT format('CREATE ON DATABASE %I', current_database())
		WHERE to_regnamespace('logplayer') IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
		UNION ALL
		SELECT privilege || ' ON SCHEMA logplayer' FROM pg_namespace n, unnest('{USAGE,CREATE}'::text[]) privilege
		WHERE nspname = 'logplayer' AND NOT has_schema_privilege(n.oid, privilege)
		UNION ALL
		SELECT 'SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA logplayer'
		FROM pg_class c, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
		WHERE relnamespace = to_regnamespace('logplayer') AND relname IN ('format', 'positions', 'tables', 'pieces')
			AND (relname <> 'format' OR privilege = 'SELECT') AND NOT has_table_privilege(c.oid, privilege)`

	missingForWritten = `
		SELECT CASE WHEN has_schema_privilege(n.oid, 'USAGE') THEN format('%s ON %I.%I', string_agg(privilege, ', '), nspname, relname)
			ELSE format('USAGE ON SCHEMA %I', nspname) END
		FROM ` + writtenTables + `, unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) privilege
		WHERE NOT has_table_privilege(c.oid, privilege) OR NOT has_schema_privilege(n.oid, 'USAGE') GROUP BY n.oid, nspname, relname ORDER BY 1`

	// Which tables will come is not known. This is for a role that has nowhere to put any.
	missingForNew = `
		WITH usable AS (SELECT oid FROM pg_namespace WHERE nspname !~ '^(pg_.*|information_schema|logplayer)$')
		SELECT 'CREATE ON SCHEMA public' WHERE to_regnamespace('public') IS NOT NULL
			AND NOT EXISTS (SELECT FROM usable WHERE has_schema_privilege(oid, 'CREATE'))
			AND NOT EXISTS (SELECT FROM pg_class c JOIN usable ON usable.oid = relnamespace WHERE relkind IN ('r', 'p') AND has_table_privilege(c.oid, 'INSERT'))`
)

func checkPrivileges(ctx context.Context, conn *pgconn.PgConn) error {
	lacks := func(sql string) error {
		rows, err := query(ctx, conn, "SELECT quote_ident(current_user), * FROM ("+sql+") lacked LIMIT 1")
		if err == nil && len(rows) > 0 {
			return problem.Errorf("the role %s lacks %s", rows[0][0], rows[0][1]).
				Fix("As the owner, run: GRANT %s TO %s", rows[0][1], rows[0][0])
		}
		return err
	}
	if err := becomeReplica(ctx, conn); err != nil {
		return err
	}
	if err := lacks(missingForOwnSchema); err != nil {
		return err
	}
	version, err := storedFormat(ctx, conn)
	if version != "" {
		err = lacks(missingForWritten)
	}
	if err != nil {
		return err
	}
	return lacks(missingForNew)
}

// withOthersRows returns those of the log's tables that have rows in a database, although the log has not written them.
func withOthersRows(ctx context.Context, url pg.URL, log string, tables []string) (filled []string, err error) {
	conn, err := connect(ctx, url)
	if err != nil {
		return nil, pg.Plain(err)
	}
	defer closeConn(conn)
	version, err := storedFormat(ctx, conn)
	var own []string
	if version == format {
		own, err = queryList(ctx, conn, "SELECT name_in_log FROM "+writtenTables+" WHERE relation = c.oid AND coalesce($1 = ANY (writers), true)", log)
	} else if version != "" {
		own, err = queryList(ctx, conn, "SELECT name_in_log FROM logplayer.tables")
	}
	slices.Sort(own)
	for i := 0; err == nil && i < len(tables); i++ {
		if _, isOwn := slices.BinarySearch(own, tables[i]); isOwn {
			continue
		}
		var found bool
		found, err = hasRows(ctx, conn, tables[i])
		if found {
			filled = append(filled, tables[i])
		}
	}
	return filled, pg.Plain(err)
}

func hasRows(ctx context.Context, conn *pgconn.PgConn, table string) (bool, error) {
	name, err := tableName(table)
	if err != nil {
		return false, err
	}
	kind, err := kindOf(ctx, conn, name)
	if kind != "r" && kind != "p" {
		return false, err
	}
	found, err := queryValue(ctx, conn, "SELECT true FROM "+only(name, kind == "p")+" LIMIT 1")
	return found != "", err
}
