package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// settings are the global variables that the source needs, each with its value.
var settings = [][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}, {"binlog_row_value_options", ""}}

// needs returns what keeps the server's binlog from having every change.
func (c *server) needs(ctx context.Context) (needs []connector.Need, err error) {
	if c.IsMariaDB && !c.isAtLeast(10, 5) || !c.IsMariaDB && !c.isAtLeast(8, 0) {
		return []connector.Need{{Cause: fmt.Sprintf("the server is of version %.40s, and the source needs MySQL 8.0 or MariaDB 10.5", c.GetServerVersion())}}, nil
	}
	names := []string{"log_bin", "log_slave_updates", "log_replica_updates"}
	for _, s := range settings {
		names = append(names, s[0])
	}
	values, err := c.variables(ctx, names...)
	if err != nil {
		return nil, err
	}
	if values["log_bin"] != "ON" {
		return []connector.Need{{Cause: "the server keeps no binlog. Put log_bin, binlog_format=ROW and binlog_row_metadata=FULL in its config, and restart it"}}, nil
	}
	for _, s := range settings {
		if value, exists := values[s[0]]; exists && value != s[1] {
			scope := "PERSIST"
			if c.IsMariaDB {
				scope = "GLOBAL"
			}
			needs = append(needs, connector.Need{Cause: fmt.Sprintf("%s is %s", s[0], value), Statements: []string{fmt.Sprintf("SET %s %s = '%s'", scope, s[0], s[1])}})
		}
	}
	status, err := c.binlogStatus(ctx)
	if driver.Code(err) == wire.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return append(needs, c.grant(ctx, "its user may not read the binlog", replicationRights)), nil
	} else if err != nil {
		return nil, err
	}
	isListed := func(list string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(name string) bool { return c.name(name, "").Schema == c.database })
	}
	if status[2] != "" && !isListed(status[2]) || status[2] == "" && isListed(status[3]) {
		needs = append(needs, connector.Need{Cause: "the server leaves the database out of its binlog. Change binlog_do_db or binlog_ignore_db in its config, and restart it"})
	}
	if cmp.Or(values["log_replica_updates"], values["log_slave_updates"]) != "ON" && c.isReplica(ctx) {
		needs = append(needs, connector.Need{Cause: "the server is a replica that does not log what it applies. Put log_slave_updates in its config, and restart it"})
	}
	return needs, nil
}

func (c *server) isReplica(ctx context.Context) bool {
	if c.IsMariaDB { // whose own statement needs one more right
		row, err := c.Row(ctx, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
		return err == nil && row[1] != "0"
	}
	rows, _ := c.Query(ctx, "SHOW REPLICA STATUS") // a lost connection fails the next statement too
	return len(rows) > 0
}

const replicationRights = "REPLICATION SLAVE, REPLICATION CLIENT ON *.*"

// grant returns the need for some rights. The server knows under which account the user has come in.
func (c *server) grant(ctx context.Context, cause, rights string) connector.Need {
	account := "CURRENT_USER"
	if row, err := c.Row(ctx, "SELECT CURRENT_USER()"); err == nil {
		at := max(strings.LastIndexByte(row[0], '@'), 0)
		account = driver.Quote(row[0][:at]) + "@" + driver.Quote(row[0][at+1:])
	}
	return connector.Need{Cause: cause, Statements: []string{"GRANT " + rights + " TO " + account}}
}

// allNeeds adds those that only a try can show.
func (s *Source) allNeeds(ctx context.Context, c *server) ([]connector.Need, error) {
	needs, err := c.needs(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range s.Spelled() {
		if lower := strings.ToLower(name); c.foldsNames && name != lower {
			needs = append(needs, connector.Need{Cause: fmt.Sprintf("the server has lower_case_table_names, so %q in `tables` matches no table. Write %q", name, lower)})
		}
	}
	switch err := c.Exec(ctx, "SHOW TABLES FROM "+driver.Quote(s.Database)+" LIKE ''"); {
	case driver.Code(err) == wire.ER_DBACCESS_DENIED_ERROR:
		needs = append(needs, c.grant(ctx, "its user may not read the database", "SELECT, LOCK TABLES ON "+driver.Quote(s.Database)+".*"))
	case driver.Code(err) == wire.ER_BAD_DB_ERROR:
		needs = append(needs, connector.Need{Cause: fmt.Sprintf("the server has no database %q. Make it, or correct the URL", s.Database)})
	case err != nil:
		return nil, err
	}
	end, unknown := c.end(ctx)
	if unknown != nil {
		return needs, nil //nolint:nilerr // the needs say why
	}
	trial, err := s.connect(ctx, c.id)
	if err != nil {
		return nil, err
	}
	defer trial.Close()
	_, err = binlog.FromPosition(ctx, trial.Conn, end, binlog.Mark{})
	if isDenied(err) {
		return append(needs, c.grant(ctx, "its user may not read the binlog", replicationRights)), nil
	}
	return needs, err
}

func isDenied(err error) bool {
	return slices.Contains([]uint16{
		wire.ER_SPECIFIC_ACCESS_DENIED_ERROR, wire.ER_ACCESS_DENIED_ERROR, wire.ER_DBACCESS_DENIED_ERROR, wire.ER_TABLEACCESS_DENIED_ERROR, wire.ER_COLUMNACCESS_DENIED_ERROR,
	}, driver.Code(err))
}

// problemOf returns nil for no needs.
func (s *Source) problemOf(needs []connector.Need) error {
	var causes, statements []string
	for _, need := range needs {
		causes, statements = append(causes, need.Cause), append(statements, need.Statements...)
	}
	switch {
	case causes == nil:
		return nil
	case statements == nil:
		return problem.Halt(errors.New(strings.Join(causes, "; ")))
	}
	return problem.Halt(problem.Errorf("%s", strings.Join(causes, "; ")).Fix("Run: %s;", strings.Join(statements, "; ")))
}

// Needs implements connector.Preparer. The binlog always has whole rows.
func (s *Source) Needs(ctx context.Context, _ map[string]connector.TableState, _ func(string, connector.Placement) string, _ bool) (needs []connector.Need, advice string, err error) {
	c, err := s.connect(ctx, "")
	if err != nil {
		return nil, "", err
	}
	defer c.Close()
	if c.IsMariaDB {
		advice = "MariaDB forgets SET GLOBAL at a restart, so its config must have binlog_format=ROW and binlog_row_metadata=FULL too. "
	}
	needs, err = s.allNeeds(ctx, c)
	return needs, advice + "A session keeps the binlog_format that it began with, so have applications connect again after a change", err
}

// Meet implements connector.Preparer.
func (s *Source) Meet(ctx context.Context, need connector.Need) error {
	c, err := s.connect(ctx, "")
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Exec(ctx, strings.Join(need.Statements, "; "))
}
