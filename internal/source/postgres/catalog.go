package postgres

import (
	"context"
	_ "embed" // for the query
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/span"
)

// An LSN is a place in PostgreSQL's WAL.
type LSN = pglogrepl.LSN

const (
	oldestVersion = 14 // the first whose pgoutput sends messages
	queryTimeout  = 30 * time.Second
)

// A catalog is a connection for queries. It is a replication connection like all of a source's,
// since even a smart shutdown does not wait for one of those.
type catalog struct {
	version int

	mu    sync.Mutex
	conn  *pgx.Conn
	types map[columnType]span.Column
}

type columnType struct {
	oid      uint32
	modifier int32
}

// sessionSettings make names in the catalog's answers, and in values, come with their schemas. The
// catalog's queries are quick to run and would be slow to compile.
var sessionSettings = pg.Settings{"search_path": "pg_catalog", "jit": "off"}

func connect(ctx context.Context, url pg.URL) (*catalog, error) {
	config, err := url.Config(sessionSettings)
	if err != nil {
		return nil, err
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol // the only one that such a connection takes
	config.RuntimeParams["replication"] = "database"
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	c := &catalog{conn: conn, types: map[columnType]span.Column{}}
	major, _, _ := strings.Cut(conn.PgConn().ParameterStatus("server_version"), ".")
	c.version, _ = strconv.Atoi(major[:len(major)-len(strings.TrimLeft(major, "0123456789"))])
	if c.version < oldestVersion {
		c.close()
		return nil, problem.Halt(fmt.Errorf("the server is PostgreSQL %s, and a source needs %d or later", major, oldestVersion))
	}
	// A copy may wait for room in the log for a long time.
	if err := c.exec(ctx, `SELECT set_config(name, '0', false) FROM pg_settings
		WHERE name IN ('idle_in_transaction_session_timeout', 'idle_session_timeout', 'transaction_timeout', 'lock_timeout')`); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *catalog) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.conn.Close(ctx) // the socket is closed either way
	select {
	case <-c.conn.PgConn().CleanupDone(): // which has cancelled a statement that was left running
	case <-ctx.Done():
	}
}

func (c *catalog) use(ctx context.Context, f func(context.Context) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return f(ctx)
}

func (c *catalog) exec(ctx context.Context, sql string, args ...any) error {
	return c.use(ctx, func(ctx context.Context) error {
		_, err := c.conn.Exec(ctx, sql, args...)
		return err
	})
}

// queryJSON runs a query that gives one JSON value. If that is NULL or there is no row, into stays as it is.
func (c *catalog) queryJSON(ctx context.Context, into any, sql string, args ...any) error {
	return c.use(ctx, func(ctx context.Context) error {
		var answer []byte
		if err := c.conn.QueryRow(ctx, sql, args...).Scan(&answer); errors.Is(err, pgx.ErrNoRows) || err == nil && answer == nil {
			return nil
		} else if err != nil {
			return err
		}
		return json.Unmarshal(answer, into)
	})
}

// lsn asks for the value of an expression of type pg_lsn.
func (c *catalog) lsn(ctx context.Context, expression string) (lsn LSN, err error) {
	err = c.queryJSON(ctx, &lsn, fmt.Sprintf("SELECT to_json(%s - '0/0')", expression))
	return lsn, err
}

//go:embed shapes.sql
var shapesSQL string

// A lookup finds a table by its oid if it has one, and else by its name.
type lookup struct {
	OID    uint32 `json:"oid"`
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// describeTables returns what the catalog has for each lookup, which is nil for a table that is not there.
func (c *catalog) describeTables(ctx context.Context, publication string, lookups []lookup) (found []*catalogTable, err error) {
	const tablesPerQuery = 200 // so that the time limit and the answer's size do not depend on their number
	money, err := c.money(ctx)
	if err != nil {
		return nil, err
	}
	for some := range slices.Chunk(lookups, tablesPerQuery) {
		var answer []*catalogTable
		list, err := json.Marshal(some)
		if err == nil {
			err = c.queryJSON(ctx, &answer, shapesSQL, string(list), publication)
		}
		if err != nil {
			return nil, err
		}
		found = append(found, answer...)
	}
	for _, f := range found {
		if f != nil {
			f.money = money
		}
	}
	return found, nil
}

// column describes a column, whose number may be 0 for unknown. A domain counts as its base type, which a target is likelier to have.
// Money gets the scale, if there is one.
func (c *catalog) column(ctx context.Context, name string, number int, t columnType, moneyScale *int) (span.Column, error) {
	c.mu.Lock()
	column, known := c.types[t]
	c.mu.Unlock()
	if !known {
		column = span.Column{PostgresType: "text", PostgresModifier: -1} // for a type that has been dropped since
		err := c.queryJSON(ctx, &column, `WITH RECURSIVE chain(oid, modifier) AS (
				SELECT $1::oid, $2::int UNION ALL SELECT typbasetype, typtypmod FROM chain JOIN pg_type USING (oid) WHERE typtype = 'd')
			SELECT json_build_object('PostgresType', format_type(oid, NULL), 'PostgresModifier', modifier,
				'LogicalType', CASE typtype WHEN 'e' THEN $3::text END)
			FROM chain JOIN pg_type USING (oid) WHERE typtype <> 'd'`, int64(t.oid), t.modifier, logical.Enum)
		if err != nil {
			return column, err
		}
		c.mu.Lock()
		c.types[t] = column
		c.mu.Unlock()
	}
	column.Name, column.ID = name, uint32(number)
	if moneyScale != nil && pg.IsMoney(column.PostgresType) {
		column.PostgresModifier = int32(*moneyScale)
	}
	column.LogicalType = logical.Of(column)
	return column, nil
}
