package mysql

import (
	"cmp"
	"fmt"
	"strconv"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/span"
)

// The target's own tables, and the version of their layout.
const (
	ownPrefix      = "logplayer_"
	formatTable    = ownPrefix + "format"
	positionsTable = ownPrefix + "positions"
	registryTable  = ownPrefix + "tables"
	format         = "1"
)

// createOwnTables stores the version last, so that a crash before that makes the next writer run it again.
func (c *session) createOwnTables() error {
	// Even CREATE DATABASE IF NOT EXISTS takes a privilege.
	err := c.exec("USE " + mysql.Quote(c.database))
	if mysql.Code(err) == wire.ER_BAD_DB_ERROR {
		err = c.exec("CREATE DATABASE IF NOT EXISTS " + mysql.Quote(c.database) + " CHARACTER SET utf8mb4")
	}
	if err != nil {
		return err
	}
	create := func(table, columns string) string {
		return "CREATE TABLE IF NOT EXISTS " + c.qualified(table) + " (" + columns + ")" + tableOptions
	}
	return c.exec(
		create(positionsTable, "log varbinary(1024) PRIMARY KEY, position varbinary(255) NOT NULL, unfinished_entry varbinary(255) NOT NULL, next_mutation bigint NOT NULL"),
		create(registryTable, "name varbinary(256) PRIMARY KEY, name_in_log blob NOT NULL, has_schema bool NOT NULL, writers blob NOT NULL, source_schema longblob NOT NULL"),
		create(formatTable, "version int PRIMARY KEY"),
		"INSERT IGNORE INTO "+c.qualified(formatTable)+" VALUES ("+format+")")
}

// hasOwnTables returns an error for a layout that this release does not know.
func (c *session) hasOwnTables() (bool, error) {
	rows, err := c.query("SELECT version FROM " + c.qualified(formatTable) + " ORDER BY 1 DESC")
	switch {
	case isMissing(err):
		return false, nil
	case len(rows) > 0 && rows[0][0] != format:
		return false, problem.Errorf("the table %s has version %q, and this release reads versions up to %s", formatTable, rows[0][0], format).
			Fix("Run the release that wrote it")
	}
	return len(rows) > 0, err
}

// listOwn returns the first column of a query of the target's own tables, or nothing before the first write.
func (c *session) listOwn(query string) (list []string, err error) {
	if has, err := c.hasOwnTables(); !has {
		return nil, err
	}
	rows, err := c.query(query)
	for _, row := range rows {
		list = append(list, row[0])
	}
	return list, err
}

// progress is how far a log has been applied.
type progress struct {
	position span.Position
	// unfinished is empty unless that entry has been applied in part: up to the mutation with the ordinal next.
	unfinished span.Position
	next       int
}

// after returns the progress once a span with so many entries is applied. A marker before an unfinished entry does not forget that.
func (p progress) after(s span.Span, entries int) progress {
	if to := s.To(); entries == 0 && to.LogID() == p.unfinished.LogID() && s.From().Index() <= to.Index() && to.Index() < p.unfinished.Index() {
		return progress{to, p.unfinished, p.next}
	}
	return progress{position: s.To()}
}

func (c *session) readProgress(log string) (progress, error) {
	if has, err := c.hasOwnTables(); !has {
		return progress{}, err
	}
	return c.selectProgress(log, "")
}

func (c *session) selectProgress(log, locking string) (p progress, err error) {
	rows, err := c.query("SELECT position, unfinished_entry, next_mutation FROM " + c.qualified(positionsTable) + " WHERE log = " + bytesLiteral(log) + locking)
	if err != nil || len(rows) == 0 {
		return p, err
	}
	var errs [3]error
	p.position, errs[0] = span.ParsePosition([]byte(rows[0][0]))
	p.unfinished, errs[1] = span.ParsePosition([]byte(rows[0][1]))
	p.next, errs[2] = strconv.Atoi(rows[0][2])
	return p, cmp.Or(errs[:]...)
}

// beginWriting takes the lock, and returns the log's progress. From then on, all statements but DDL wait for a COMMIT.
func (c *session) beginWriting(log string) (progress, error) {
	if err := c.lock(); err != nil {
		return progress{}, err
	}
	if !c.isWriter {
		has, err := c.hasOwnTables()
		if err == nil && !has {
			err = c.createOwnTables()
		}
		if err == nil {
			err = c.exec("SET autocommit = 0")
		}
		if err != nil {
			return progress{}, err
		}
		c.isWriter = true
	}
	return c.selectProgress(log, " FOR UPDATE")
}

// commit stores the progress together with all that has been written.
func (w *writer) commit(p progress) error {
	w.at = p
	return w.exec(fmt.Sprintf("REPLACE INTO %s VALUES (%s, %s, %s, %d)", w.qualified(positionsTable),
		bytesLiteral(w.log), bytesLiteral(p.position.Bytes()), bytesLiteral(p.unfinished.Bytes()), p.next), "COMMIT")
}
