package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// A server is a connection to the source's.
type server struct {
	*driver.Conn
	id string
	// foldsNames means that the case of a table's name does not count. The source then uses lower case.
	foldsNames bool
	database   string
}

var errOtherServer = errors.New("its URL now leads to another server")

// connect fails unless the server has the id, if one is given.
func (s *Source) connect(ctx context.Context, id string) (*server, error) {
	conn, err := s.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &server{Conn: conn, database: s.Database}
	// A migration that waits for a lock makes all later reads wait, so the source gives up soon.
	row, err := c.Row(ctx, "SET lock_wait_timeout = 2; SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT @@lower_case_table_names")
	if err == nil {
		c.foldsNames = row[0] != "0"
		c.id, err = c.ServerID(ctx)
	}
	if err == nil && id != "" && c.id != id {
		err = errOtherServer
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
}

// name returns a table's as the source knows it, however a statement or the binlog has spelled it.
func (c *server) name(database, table string) sqlrow.Name {
	if !c.foldsNames {
		return sqlrow.Name{Schema: database, Table: table}
	}
	if strings.EqualFold(database, c.database) {
		return sqlrow.Name{Schema: c.database, Table: strings.ToLower(table)}
	}
	return sqlrow.Name{Schema: strings.ToLower(database), Table: strings.ToLower(table)}
}

func quoted(name sqlrow.Name) string {
	return driver.Quote(name.Schema) + "." + driver.Quote(name.Table)
}

// isAtLeast reports whether the server is of a version or a later one.
func (c *server) isAtLeast(major, minor int) bool {
	var own [2]int
	_, _ = fmt.Sscanf(strings.TrimPrefix(c.GetServerVersion(), "5.5.5-"), "%d.%d", &own[0], &own[1]) // MariaDB may have that prefix
	return slices.Compare(own[:], []int{major, minor}) >= 0
}

// binlogStatus returns the present file, its size, and the databases that alone are logged and that are not.
func (c *server) binlogStatus(ctx context.Context) ([]string, error) {
	if !c.IsMariaDB && c.isAtLeast(8, 2) {
		return c.Row(ctx, "SHOW BINARY LOG STATUS")
	}
	return c.Row(ctx, "SHOW MASTER STATUS")
}

func positionOf(file, pos string) binlog.Position {
	n, _ := strconv.ParseUint(pos, 10, 64) // the server has spelled it
	return binlog.Position{File: file, Pos: n}
}

// end returns where the binlog ends. All that is visible lies before that, but not all before it need be visible yet.
func (c *server) end(ctx context.Context) (binlog.Position, error) {
	row, err := c.binlogStatus(ctx)
	if err != nil {
		return binlog.Position{}, err
	}
	return positionOf(row[0], row[1]), nil
}

// files returns the end of each file of the binlog, the oldest first.
func (c *server) files(ctx context.Context) (ends []binlog.Position, err error) {
	rows, err := c.Query(ctx, "SHOW BINARY LOGS")
	for _, row := range rows {
		ends = append(ends, positionOf(row[0], row[1]))
	}
	return ends, err
}

// variables returns some global ones, in upper case. One that the server lacks is missing.
func (c *server) variables(ctx context.Context, names ...string) (map[string]string, error) {
	rows, err := c.Query(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('"+strings.Join(names, "','")+"')")
	values := map[string]string{}
	for _, row := range rows {
		values[row[0]] = strings.ToUpper(row[1])
	}
	return values, err
}

// A pool keeps the connections that read rows. Those get text in its column's own character set, as the binlog has it.
type pool struct {
	source *Source
	id     string

	mu   sync.Mutex
	idle []*server
}

func (p *pool) take(ctx context.Context) (*server, error) {
	p.mu.Lock()
	if n := len(p.idle); n > 0 {
		defer p.mu.Unlock()
		c := p.idle[n-1]
		p.idle = p.idle[:n-1]
		return c, nil
	}
	p.mu.Unlock()
	c, err := p.source.connect(ctx, p.id)
	if err != nil {
		return nil, err
	}
	if err := c.Exec(ctx, "SET character_set_results = binary"); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// give takes a connection back, and ends its transaction.
func (p *pool) give(ctx context.Context, c *server) {
	if c.Exec(ctx, "ROLLBACK") != nil {
		c.Close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

func (p *pool) with(ctx context.Context, f func(*server) error) error {
	c, err := p.take(ctx)
	if err != nil {
		return err
	}
	defer p.give(ctx, c)
	return f(c)
}

// close is called once all connections are back.
func (p *pool) close() {
	for _, c := range p.idle {
		c.Close()
	}
}
