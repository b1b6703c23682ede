package mysql

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/row/textrow"
)

// A session is a connection, with what it has found out about the server and the tables.
type session struct {
	conn *mysql.Conn
	// ctx is that of the call which is using the session.
	ctx      context.Context
	database string
	// maxPacket is the size of the longest statement, and foldsNames means that tables' names have no case.
	maxPacket  int
	foldsNames bool
	// allowsLoads means that the server takes LOAD DATA LOCAL.
	allowsLoads bool
	// isWriter means that the target's own tables are known to exist, and that autocommit is off.
	isWriter bool
	probes   map[string]bool
	tables   map[tableID]*table
	rows     textrow.Arena
}

// With no checks of foreign keys, none cascades either: the log has the changes of each table.
const settings = `SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ;
	SET foreign_key_checks = 0, unique_checks = 1, sql_notes = 1, sql_quote_show_create = 1, sql_auto_is_null = 0,
		completion_type = 0, lock_wait_timeout = 10, innodb_lock_wait_timeout = 10;
	SELECT @@max_allowed_packet, @@lower_case_table_names, @@max_error_count >= 1024, @@local_infile`

func connect(ctx context.Context, url mysql.URL) (*session, error) {
	conn, err := url.Connect(ctx)
	if err != nil {
		return nil, err
	}
	row, err := conn.Row(ctx, settings)
	if err == nil && row[2] != "1" {
		err = keepWarnings(ctx, conn)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	c := &session{conn: conn, ctx: ctx, database: url.Database, foldsNames: row[1] != "0", probes: map[string]bool{}, tables: map[tableID]*table{}}
	c.allowsLoads = row[3] == "1"
	c.maxPacket, err = strconv.Atoi(row[0])
	return c, err
}

// keepWarnings is needed since a warning may be the only sign of a changed value. MySQL keeps enough by default, and
// lets only an administrator set this.
func keepWarnings(ctx context.Context, conn *mysql.Conn) error {
	err := conn.Exec(ctx, "SET max_error_count = 1024")
	if mysql.Code(err) == wire.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return problem.Errorf("the server keeps too few warnings to show each value that it changes").
			Fix("As an administrator, run: SET PERSIST max_error_count = 1024")
	}
	return err
}

func (c *session) close() {
	if c != nil {
		c.conn.Close()
	}
}

func (c *session) exec(statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	return c.conn.Exec(c.ctx, strings.Join(statements, "; "))
}

func (c *session) query(statements string) ([][]string, error) {
	return c.conn.Query(c.ctx, statements)
}

// finds reports whether a query has a row.
func (c *session) finds(query string) (bool, error) {
	rows, err := c.query(query + " LIMIT 1")
	return len(rows) > 0, err
}

// qualified returns a table of the database for a statement.
func (c *session) qualified(table string) string {
	return mysql.Quote(c.database) + "." + mysql.Quote(table)
}

// understands reports whether the server has the type or collation that an expression names.
func (c *session) understands(expression string) (bool, error) {
	if known, wasAsked := c.probes[expression]; wasAsked {
		return known, nil
	}
	err := c.exec("SELECT " + expression)
	if err != nil && !isAboutData(err) {
		return false, err
	}
	c.probes[expression] = err == nil
	return err == nil, nil
}

// A row's lock would end with the first DDL, so writers take turns by a named lock. The server keeps that until a
// statement has ended, even if its client is gone. It ends the session of a holder that is silent for a while, so a
// frozen player does not keep it. In the midst of a load another timeout applies, for which the server waits twice.
const lockWaitSeconds, silenceSeconds = 30, 20

func (c *session) lockName() string {
	return fmt.Sprintf("'%s%016x'", ownPrefix, xxhash.Sum64String(strings.ToLower(c.database)))
}

func (c *session) lock() error {
	row, err := c.conn.Row(c.ctx, fmt.Sprintf("SET wait_timeout = %d, net_read_timeout = %d; SELECT GET_LOCK(%s, %d)",
		silenceSeconds, silenceSeconds/2, c.lockName(), lockWaitSeconds))
	if err == nil && row[0] != "1" {
		return errors.New("another session is still writing to the target, as during a long migration")
	}
	return err
}

func (c *session) unlockSQL() string {
	return "DO RELEASE_LOCK(" + c.lockName() + "); SET wait_timeout = 86400"
}

// bytesLiteral returns any bytes for a statement.
func bytesLiteral[T string | []byte](value T) string { return fmt.Sprintf("x'%x'", value) }
