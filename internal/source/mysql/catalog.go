package mysql

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
)

// A catalogTable is a table as its server has it now.
type catalogTable struct {
	// shape has no ids.
	shape shape
	// foreignKeys are those that cascade.
	foreignKeys []foreignKey
	estimate    uint64
	// unfit is why its rows cannot be read.
	unfit error
}

// A catalog has the tables that a source takes, and all that cascade to them.
type catalog struct {
	// tables has the names in the database of the first, by their names in the log.
	tables    map[string]sqlrow.Name
	described map[sqlrow.Name]*catalogTable // nil for one that is not there
	// clashes has a second table that would have the same name in the log.
	clashes map[string]sqlrow.Name
	// gone has the tables with a state that the config still takes, and that the server is sure not to have.
	gone map[string]bool
	// columns has, in lower case, the names that any table's columns have, and those in filters that one has had.
	columns map[string]bool
}

// find reads the catalog.
func (s *Source) find(ctx context.Context, c *server, states map[string]connector.TableState) (*catalog, error) {
	d := newDescriber(c)
	listed, err := d.list(ctx, s.Database)
	if err != nil {
		return nil, err
	}
	found := &catalog{tables: map[string]sqlrow.Name{}, described: d.done, clashes: map[string]sqlrow.Name{}, gone: map[string]bool{}}
	candidates := s.OwnNames()
	for _, table := range slices.Sorted(maps.Keys(listed)) {
		_, hasState := states[s.LogName(s.own(table)).String()]
		if hasState || s.shadowed(table, listed) == "" {
			candidates = append(candidates, s.own(table))
		}
	}
	for name, state := range states { // the catalog does not list a table whose rights were taken away
		if own := s.own(detailOf(state).Table); own.Table != "" && s.LogName(own).String() == name {
			candidates = append(candidates, own)
		}
	}
	for _, own := range candidates {
		name := s.LogName(own).String()
		if _, isTaken := s.Selects(own); !isTaken || found.tables[name] == own {
			continue
		} else if _, isUsed := found.tables[name]; isUsed {
			found.clashes[name] = own
			continue
		}
		t, err := d.describe(ctx, own)
		if err != nil {
			return nil, err
		}
		if t != nil || s.IsNamed(own) {
			found.tables[name] = own
		}
		found.gone[name] = t == nil
	}
	found.listColumns(states)
	return found, nil
}

func (found *catalog) listColumns(states map[string]connector.TableState) {
	found.columns = map[string]bool{}
	for _, t := range found.described {
		for i := 0; t != nil && i < len(t.shape.Columns); i++ {
			found.columns[strings.ToLower(t.shape.Columns[i].Name)] = true
		}
	}
	for _, state := range states {
		for _, name := range detailOf(state).Matched {
			found.columns[strings.ToLower(name)] = true
		}
	}
}

// A describer reads each database's list of tables once, and each table once.
type describer struct {
	*server
	databases map[string]map[string]*catalogTable
	done      map[sqlrow.Name]*catalogTable
}

func newDescriber(c *server) *describer {
	return &describer{server: c, databases: map[string]map[string]*catalogTable{}, done: map[sqlrow.Name]*catalogTable{}}
}

// list returns a database's tables with their columns.
func (d *describer) list(ctx context.Context, database string) (map[string]*catalogTable, error) {
	if tables := d.databases[database]; tables != nil {
		return tables, nil
	}
	where := " WHERE table_schema = " + driver.Literal(database)
	rows, err := d.Query(ctx, "SELECT table_name, table_type, engine, table_collation, table_rows FROM information_schema.tables"+where+
		" AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')")
	if err != nil {
		return nil, err
	}
	tables := map[string]*catalogTable{}
	for _, row := range rows {
		t := &catalogTable{shape: shape{Collation: row[3]}}
		t.estimate, _ = strconv.ParseUint(row[4], 10, 64) // there may be none
		if row[1] != "BASE TABLE" {
			t.unfit = problem.Errorf("it has system versioning, so its binlog has history that it does not show").Fix("Leave it out")
		}
		tables[d.name(database, row[0]).Table] = t
	}
	rows, err = d.Query(ctx, "SELECT table_name, column_name, column_type, collation_name, is_nullable, generation_expression, extra FROM information_schema.columns"+
		where+" ORDER BY ordinal_position")
	for _, row := range rows {
		if t := tables[d.name(database, row[0]).Table]; t != nil {
			t.addColumn(column{Name: row[1], Type: row[2], Collation: row[3], Required: row[4] == "NO", Expression: row[5], IsSerial: strings.Contains(row[6], "auto_increment")})
		}
	}
	d.databases[database] = tables
	return tables, err
}

func (t *catalogTable) addColumn(c column) {
	parsed, err := driver.ParseType(c.Type)
	if err != nil {
		t.unfit = cmp.Or(t.unfit, problem.Errorf("column %q: %w", c.Name, err).
			Fix("Give it another type. One from an old version gets the present format with ALTER TABLE … FORCE"))
	}
	c.Type = parsed.String()
	c.Expression = strings.ReplaceAll(c.Expression, "_utf8mb3", "_utf8mb4") // any ALTER may respell its strings so
	t.shape.Columns = append(t.shape.Columns, c)
}

// describe returns nil for a table that is not there. It also describes those that cascade to it.
func (d *describer) describe(ctx context.Context, own sqlrow.Name) (*catalogTable, error) {
	if t, isDone := d.done[own]; isDone {
		return t, nil
	}
	listed, err := d.list(ctx, own.Schema)
	if err != nil {
		return nil, err
	}
	// MariaDB's information_schema shows no foreign keys to a user who may only read.
	row, err := d.Row(ctx, "SET sql_quote_show_create = 1; SELECT * FROM "+quoted(own)+" LIMIT 0; SHOW CREATE TABLE "+quoted(own))
	t := listed[own.Table]
	switch code := driver.Code(err); {
	case code == wire.ER_NO_SUCH_TABLE, code == wire.ER_BAD_DB_ERROR:
		t = nil
	case isDenied(err):
		t = &catalogTable{unfit: problem.Errorf("its user may not read it").Fix("Run: %s;", d.grant(ctx, "", "SELECT, LOCK TABLES ON "+quoted(own)).Statements[0])}
	case code != 0:
		t = &catalogTable{unfit: unreadable{err}}
	case err != nil:
		return nil, err
	case t == nil:
		t = &catalogTable{unfit: errors.New("it is not a plain table")}
	default:
		t.readDefinition(row[1], func(database, table string) sqlrow.Name { return d.name(cmp.Or(database, own.Schema), table) })
	}
	d.done[own] = t
	for i := 0; t != nil && i < len(t.foreignKeys); i++ {
		if _, err := d.describe(ctx, t.foreignKeys[i].parent); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// unreadable is why a table cannot be described just now, as while a migration holds it.
type unreadable struct{ error }

func (t *catalogTable) isBusy() bool {
	cause, ok := errors.AsType[unreadable](t.unfit)
	return ok && driver.Code(cause.error) == wire.ER_LOCK_WAIT_TIMEOUT
}

// readDefinition takes the key, the foreign keys and the engine from what SHOW CREATE TABLE has returned.
func (t *catalogTable) readDefinition(text string, name func(database, table string) sqlrow.Name) {
	p := &parser{rest: driver.Syntax{}.Tokens(text, len(text))}
	p.skipTo("(")
	for _, item := range p.list() {
		switch {
		case item.accept("PRIMARY", "KEY"):
			t.takeKey("PRIMARY", item)
		case item.accept("UNIQUE", "KEY"):
			t.takeKey(item.word(), item)
		case item.accept("CONSTRAINT") && item.word() != "" && item.accept("FOREIGN", "KEY"):
			if key := item.foreignKey(name); key.onDelete != noAction || key.onUpdate != noAction {
				t.foreignKeys = append(t.foreignKeys, key)
			}
		}
	}
	if isInnoDB := p.skipTo("ENGINE") && p.accept("=", "InnoDB"); !isInnoDB && t.shape.Key == nil {
		t.unfit = cmp.Or(t.unfit, problem.Errorf("it has no key, and its engine has no snapshots from which to copy it").Fix("Give it a primary key, or ENGINE=InnoDB"))
	}
}

// takeKey keeps the first index whose parts are all columns that are never null. The server lists the primary key first.
func (t *catalogTable) takeKey(index string, p *parser) {
	p.skipTo("(")
	var key []string
	for _, part := range p.list() {
		i := t.shape.find(part.word())
		if i < 0 || !t.shape.Columns[i].Required {
			return
		}
		key = append(key, t.shape.Columns[i].Name)
	}
	if t.shape.Key == nil && !p.has("HASH") { // in whose order MariaDB cannot read
		t.shape.Key, t.shape.KeyName = key, index
	}
}
