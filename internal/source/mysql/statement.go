package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
	"github.com/logplayer/logplayer/span"
)

// A statement is one of the binlog that the stream applies to the tables' states. It has the turn.
type statement struct {
	*stream
	binlog.Statement
	parser
}

// maxTokens is far more than any migration has. It bounds the work for a statement with rows in it.
const maxTokens = 200_000

func (st *stream) statement(ctx context.Context, e binlog.Event) error {
	logged, err := e.Statement()
	if err != nil {
		return err
	}
	s := &statement{stream: st, Statement: logged, parser: parser{logged.Syntax.Tokens(logged.Text, maxTokens)}}
	if s.accept("SET", "STATEMENT") { // MariaDB's way to set a variable for one statement
		s.skipTo("FOR")
	}
	isForeign := func(t driver.Token) bool { return t.Kind != driver.String && !utf8.ValidString(t.Text) }
	if slices.ContainsFunc(s.rest, isForeign) {
		s.doubt("a statement has names that are not UTF-8")
		return nil
	}
	return s.apply(ctx)
}

func (s *statement) apply(ctx context.Context) error {
	switch {
	case s.accept("ALTER"):
		s.accept("ONLINE")
		mayDelete := s.accept("IGNORE")
		if s.accept("TABLE") {
			s.accept("IF", "EXISTS")
			return s.alter(ctx, s.tableName(), mayDelete)
		}
	case s.accept("RENAME", "TABLE"), s.accept("RENAME", "TABLES"):
		return s.renameAll(ctx)
	case s.accept("DROP", "TABLE"), s.accept("DROP", "TABLES"):
		return s.dropAll(ctx)
	case s.accept("DROP", "DATABASE"), s.accept("DROP", "SCHEMA"), s.accept("CREATE", "OR", "REPLACE", "DATABASE"), s.accept("CREATE", "OR", "REPLACE", "SCHEMA"):
		return s.dropDatabase(ctx)
	case s.accept("DROP", "INDEX"):
		s.accept("IF", "EXISTS")
		clause := []driver.Token{{Kind: driver.Word, Text: "DROP"}, {Kind: driver.Word, Text: "INDEX"}, s.take()}
		s.accept("ON")
		own := s.tableName()
		s.rest = clause
		return s.alter(ctx, own, false)
	case s.accept("TRUNCATE"):
		s.accept("TABLE")
		return s.truncate(ctx, s.tableName())
	case s.accept("CREATE"):
		s.create()
	case s.accept("REPAIR"):
		s.acceptAny("TABLE", "TABLES")
		for _, item := range s.list() {
			s.replace(s.nameOf(item), "it was repaired")
		}
	case len(s.rest) > 0 && !s.peek().Is("DROP", "RENAME", "GRANT", "REVOKE", "SET", "FLUSH", "ANALYZE", "OPTIMIZE", "INSTALL", "UNINSTALL", "RELEASE"):
		s.doubt("a session has changed rows with another binlog_format than ROW")
	}
	return nil
}

func (s *statement) nameOf(p *parser) sqlrow.Name {
	database, table := p.table()
	return s.catalog.name(cmp.Or(database, s.Database), table)
}

func (s *statement) tableName() sqlrow.Name { return s.nameOf(&s.parser) }

// doubt has every table copied, unless the statement has nothing to do with the database. Triggers and views leave open
// which tables it has changed.
func (s *statement) doubt(cause string) {
	databases := map[string]bool{s.Source.Database: true}
	for parent := range s.causes() {
		databases[parent.Schema] = true
	}
	text := strings.ToLower(s.Text)
	for database := range databases {
		if strings.EqualFold(s.Database, database) || sqlrow.Mentions(text, strings.ToLower(database)) {
			s.invalidateAll(cause)
			return
		}
	}
}

// touch notes that the catalog may have changed for a table.
func (s *statement) touch(own sqlrow.Name) {
	const maxChanged = 100_000
	if own.Schema != s.Source.Database && s.causes()[own] == nil && !s.history.knows(own) {
		return
	}
	if len(s.changed) >= maxChanged {
		clear(s.changed)
		s.allChanged = s.offset
	}
	s.changed[own] = s.offset
	if s.history.knows(own) {
		s.history.setGraph(nil, s.offset)
	}
	s.tables.clear()
	s.resurvey.Ring()
}

// replace has a table copied again, since it may have any rows and any shape now.
func (s *statement) replace(own sqlrow.Name, cause string) {
	if name, _, isFollowed := s.stateOf(own); isFollowed {
		s.invalidate(name, cause)
	}
	s.touch(own)
}

// relink has the tables copied to which one cascades, since what the source knows of those foreign keys is out of date.
func (s *statement) relink(parent sqlrow.Name, cause string) {
	for _, child := range s.causes()[parent] {
		s.invalidate(child.table, fmt.Sprintf("%v, which cascades to it, %s", parent, cause))
	}
}

func (s *statement) create() {
	replaces := s.accept("OR", "REPLACE")
	if s.accept("TABLE") {
		mayExist := s.accept("IF", "NOT", "EXISTS")
		own := s.tableName()
		if _, state, isFollowed := s.stateOf(own); mayExist && (isFollowed && isFlowing(state) || s.history.table(own) != nil) {
			return // MySQL logs it even though it has done nothing
		}
		s.next.reviveGuard(s.guardKey(own))
		if s.has("REFERENCES") && (replaces || s.causes()[own] != nil) {
			s.relink(own, "was made anew")
		}
		if replaces {
			s.replace(own, "it was made anew")
		}
		s.touch(own)
	} else if s.acceptAny("UNIQUE", "INDEX") && s.skipTo("ON") { // which may become its key
		s.touch(s.tableName())
	}
}

func (s *statement) truncate(ctx context.Context, own sqlrow.Name) error {
	s.touch(own)
	name, state, isFollowed := s.stateOf(own)
	if !isFollowed || !isFlowing(state) {
		return nil
	}
	return s.add(ctx, s.withOrigin(span.Truncate(name).WithSchema(state.Schema), nil))
}

func (s *statement) dropAll(ctx context.Context) error {
	s.accept("IF", "EXISTS")
	for _, item := range s.list() {
		own := s.nameOf(item)
		s.touch(own)
		if s.HasFailed { // a survey finds out which are gone
			s.replace(own, "a DROP TABLE has failed halfway")
		} else if err := s.drop(ctx, own); err != nil {
			return err
		}
	}
	return nil
}

func (s *statement) drop(ctx context.Context, own sqlrow.Name) error {
	s.next.retireGuard(s.guardKey(own))
	name, _, isFollowed := s.stateOf(own)
	if !isFollowed {
		return nil
	}
	defer s.tables.clear()
	return s.feed.Remove(ctx, name, true)
}

func (s *statement) dropDatabase(ctx context.Context) error {
	s.accept("IF", "EXISTS")
	database := s.catalog.name(s.word(), "").Schema
	s.retireGuardsOf(database)
	if database != s.Source.Database {
		return nil
	}
	s.allChanged = s.offset
	s.history.setGraph(nil, s.offset)
	s.resurvey.Ring()
	for _, state := range s.feed.TableStates() {
		if err := s.drop(ctx, s.own(detailOf(state).Table)); err != nil {
			return err
		}
	}
	return nil
}
