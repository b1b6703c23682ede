package mysql

import (
	"context"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/span"
)

// Check is the target's part of doctor.
func (t target) Check(ctx context.Context, e *connector.TargetExam) {
	within := func(use func(*session) error) error {
		ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
		defer cancel()
		c, err := connect(ctx, t.URL)
		if err != nil {
			return err
		}
		defer c.close()
		return use(c)
	}
	read := func() (pos span.Position, err error) {
		err = within(func(c *session) error {
			at, err := c.readProgress(e.Log)
			pos = at.position
			return err
		})
		return pos, err
	}
	var pos span.Position
	err := within(func(c *session) error { return c.checkServer(e) })
	if err == nil {
		pos, err = read()
	}
	if err == nil {
		e.OK("%v answers, and its user may write there", t.URL)
		e.CheckPosition(pos, read)
	}
	if err == nil && !e.DaemonRuns { // it may be filling the tables now, and tells of a halt itself
		err = within(func(c *session) error { return c.checkTables(e) })
	}
	if err != nil {
		e.Failed(err, "Check that the server runs, and that the URL names it")
	}
}

func (c *session) checkServer(e *connector.TargetExam) error {
	row, err := c.conn.Row(c.ctx, "SELECT @@read_only, @@innodb_flush_log_at_trx_commit, CURRENT_USER()")
	if err != nil {
		return err
	}
	if row[0] != "0" && row[0] != "OFF" {
		return problem.Errorf("the server is read-only").Fix("Name the primary in the URL, or run there: SET GLOBAL read_only = OFF")
	}
	if row[1] == "0" || row[1] == "2" {
		e.Warn("a crash of the server's machine can lose commits, which the log may have trimmed by then", "Run there: SET GLOBAL innodb_flush_log_at_trx_commit = 1")
	}
	// The server checks a statement's privileges before it finds that the table is missing, so these change nothing.
	table := c.qualified(ownPrefix + "probe")
	for _, statement := range []string{
		"PREPARE probe FROM " + string(appendString(nil, []byte("CREATE TABLE "+table+" (a int)"))),
		"SELECT a FROM " + table, "INSERT INTO " + table + " VALUES (1)", "UPDATE " + table + " SET a = 1", "DELETE FROM " + table,
		"ALTER TABLE " + table + " ADD b int", "TRUNCATE TABLE " + table, // which takes DROP
		"CREATE TRIGGER " + table + " BEFORE INSERT ON " + table + " FOR EACH ROW DO 0",
	} {
		err := c.exec(statement)
		if code := mysql.Code(err); code == wire.ER_TABLEACCESS_DENIED_ERROR || code == wire.ER_DBACCESS_DENIED_ERROR {
			return problem.Errorf("%w", err).Fix("As an administrator, run: GRANT %s ON %s.* TO %s", privileges, mysql.Quote(c.database), quoteAccount(row[2]))
		} else if err != nil && code == 0 {
			return err
		}
	}
	return nil
}

// Without TRIGGER, the catalog hides a table's triggers.
const privileges = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, TRIGGER"

func quoteAccount(account string) string {
	at := max(strings.LastIndexByte(account, '@'), 0)
	return mysql.Quote(account[:at]) + "@" + mysql.Quote(strings.TrimPrefix(account[at:], "@"))
}

// checkTables looks for what would halt the first copy.
func (c *session) checkTables(e *connector.TargetExam) error {
	own, err := c.listOwn("SELECT name_in_log FROM " + c.qualified(registryTable))
	if err != nil {
		return err
	}
	var filled []string
	for _, nameInLog := range e.CopiedTables {
		if slices.Contains(own, nameInLog) {
			continue
		}
		// Which kind of source has the table is not known here, so both of its possible names are looked at.
		for _, isOfMySQL := range []bool{false, true} {
			name, err := c.nameFor(nameInLog, isOfMySQL)
			var d *description
			if err == nil {
				d, err = c.describe(name)
			}
			if err != nil {
				return err
			}
			if d == nil {
				continue
			}
			hasRows, err := c.finds("SELECT 1 FROM " + c.qualified(name))
			if err != nil {
				return err
			}
			if r, _ := c.registration(name); hasRows && r.nameInLog == "" { // before the first write there is no registry
				filled = append(filled, name)
			}
			break
		}
	}
	if len(filled) > 0 {
		e.Fault("it would halt: the first copy would remove the rows that are in "+words.List(filled), connector.ForeignRows{}.Remedy(words.Arg(e.Name)))
	}
	return nil
}
