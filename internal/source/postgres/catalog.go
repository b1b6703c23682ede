package postgres

import (
	"context"
	_ "embed" // for the query
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// An LSN is a place in PostgreSQL's WAL.
type LSN = pglogrepl.LSN

const (
	oldestVersion = 14 // the first whose pgoutput sends messages
	queryTimeout  = 30 * time.Second
)

// A catalog is a connection for queries. Unless it is a copy's, it is a replication connection,
// since even a smart shutdown does not wait for one of those.
type catalog struct {
	version int

	mu   sync.Mutex
	conn *pgx.Conn
}

// sessionSettings make names in the catalog's answers, and in values, come with their schemas. The
// catalog's queries are quick to run and would be slow to compile. A cutover may have made the database read-only.
var sessionSettings = pg.Settings{"search_path": "pg_catalog", "jit": "off", "default_transaction_read_only": "off"}

func connect(ctx context.Context, url pg.URL) (*catalog, error) { return connectAs(ctx, url, true) }

func connectAs(ctx context.Context, url pg.URL, replication bool) (*catalog, error) {
	config, err := url.Config(sessionSettings)
	if err != nil {
		return nil, err
	}
	if replication {
		config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol // the only one that such a connection takes
		config.RuntimeParams["replication"] = "database"
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	c := &catalog{conn: conn, version: pg.Version(conn.PgConn())}
	if c.version < oldestVersion {
		c.close()
		return nil, problem.Halt(fmt.Errorf("the server is PostgreSQL %d, and a source needs %d or later", c.version, oldestVersion))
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

// fence writes to the WAL, since only a commit of its own is sure to come after the asynchronous
// commits before it, and to be flushed. It must not be called within a transaction.
func (c *catalog) fence(ctx context.Context) (connector.Offset, error) {
	lsn, err := c.lsn(ctx, fmt.Sprintf("(SELECT pg_logical_emit_message(true, '%s', '') FROM set_config('synchronous_commit', 'local', true))", fencePrefix))
	if pg.Code(err) == insufficientPrivilege {
		err = problem.Halt(problem.Errorf("%w", pg.Plain(err)).Fix("Grant its user EXECUTE on the function pg_logical_emit_message(boolean, text, text)"))
	}
	return connector.Offset(lsn), pg.Plain(err)
}

// A visibility is PostgreSQL's snapshot, with the 32 bits of each transaction's id that the stream gives.
type visibility struct {
	next    uint32
	running []uint32
}

func (c *catalog) visibility(ctx context.Context) (visibility, error) {
	var ids []uint64
	err := c.queryJSON(ctx, &ids, `SELECT to_json(ARRAY[pg_snapshot_xmax(s)::text::numeric] || ARRAY(SELECT pg_snapshot_xip(s)::text::numeric))
		FROM pg_current_snapshot() s`)
	if err != nil {
		return visibility{}, err
	}
	v := visibility{next: uint32(ids[0])}
	for _, id := range ids[1:] {
		v.running = append(v.running, uint32(id))
	}
	return v, nil
}

// sees compares ids as PostgreSQL does, since they wrap around.
func (v visibility) sees(id uint64) bool {
	return int32(uint32(id)-v.next) < 0 && !slices.Contains(v.running, uint32(id))
}
