package postgres

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A frozen player may hold up another for defaultIdleTimeout, unless the URL sets this parameter.
const (
	idleTimeoutParameter = "idle_in_transaction_session_timeout"
	defaultIdleTimeout   = "10s"
)

// connect reaches the first of the URL's hosts that takes writes.
func connect(ctx context.Context, url pg.URL) (*pgconn.PgConn, error) {
	config, err := url.Config(pg.Settings{
		idleTimeoutParameter:            cmp.Or(url.Parameter(idleTimeoutParameter), defaultIdleTimeout),
		"default_transaction_isolation": "read committed",
	})
	if err != nil {
		return nil, err
	}
	config.ValidateConnect = checkWritable
	return pgconn.ConnectConfig(ctx, &config.Config)
}

func checkWritable(ctx context.Context, conn *pgconn.PgConn) error {
	readOnly, err := queryValue(ctx, conn, "SELECT current_setting('transaction_read_only')")
	if readOnly == "on" {
		return errors.New("the server is a standby or read-only, and the target needs one that takes writes")
	}
	return err
}

// becomeReplica turns off foreign keys and ordinary triggers, which did their work at the source.
func becomeReplica(ctx context.Context, conn *pgconn.PgConn) error {
	// A role that is given the setting by ALTER ROLE has no right to set it, even to the same value.
	err := run(ctx, conn, `SELECT set_config('session_replication_role', 'replica', false) WHERE current_setting('session_replication_role') <> 'replica'`)
	if pg.Code(err) != codeNoPrivilege {
		return err
	}
	role, err := queryValue(ctx, conn, "SELECT quote_ident(current_user)")
	if err != nil {
		return err
	}
	mayNot, always := problem.Errorf("the role %s may not write as a replica", role), "ALTER ROLE "+role+" SET session_replication_role = replica"
	if pg.Version(conn) < 15 {
		return mayNot.Fix("As a superuser, or a managed server's administrator, run: %s", always)
	}
	return mayNot.Fix("As a superuser, run: GRANT SET ON PARAMETER session_replication_role TO %s; or on a managed server, as its administrator: %s", role, always)
}

func closeConn(conn *pgconn.PgConn) {
	if conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = conn.Close(ctx) // the socket is closed either way
	}
}

// run runs statements that have no parameters.
func run(ctx context.Context, conn *pgconn.PgConn, sql string) error {
	return conn.Exec(ctx, sql).Close()
}

// query returns the rows of one statement.
func query(ctx context.Context, conn *pgconn.PgConn, sql string, args ...string) ([][][]byte, error) {
	result := conn.ExecParams(ctx, sql, texts(args...), nil, nil, nil).Read()
	return result.Rows, result.Err
}

// queryValue returns the first value of a query, or "" if there is none.
func queryValue(ctx context.Context, conn *pgconn.PgConn, sql string, args ...string) (string, error) {
	rows, err := query(ctx, conn, sql, args...)
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return string(rows[0][0]), nil
}

// queryList returns the first value of each row of a query.
func queryList(ctx context.Context, conn *pgconn.PgConn, sql string, args ...string) (values []string, err error) {
	rows, err := query(ctx, conn, sql, args...)
	for _, row := range rows {
		values = append(values, string(row[0]))
	}
	return values, err
}

func texts(args ...string) [][]byte {
	values := make([][]byte, len(args))
	for i, arg := range args {
		values[i] = []byte(arg)
	}
	return values
}
