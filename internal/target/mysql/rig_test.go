//go:build mysql

package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/target/mysql"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

var (
	shared    *mysqltest.Server // each test has a database of its own in it
	databases atomic.Int64
)

func TestMain(m *testing.M) {
	shared = check.Must(mysqltest.New(context.Background(), "--skip-log-bin", "--innodb-flush-log-at-trx-commit=2", "--innodb-file-per-table=OFF", "--local-infile=ON"))
	code := m.Run()
	shared.Remove()
	os.Exit(code)
}

// A rig is a store and its database, as one log sees them.
type rig struct {
	t        testing.TB
	database string
	url      driver.URL
	store    *mysql.Store
	admin    *driver.Conn
	log      string
	at       uint64
	schemas  span.Schemas
}

func parseURL(text string) driver.URL { return check.Must(driver.ParseURL(text, filepath.Clean)) }

func newDatabase() string { return fmt.Sprint("test_", databases.Add(1)) }

func newRig(t testing.TB) *rig { return newRigOn(t, shared) }

func newRigOn(t testing.TB, server *mysqltest.Server) *rig {
	r := &rig{t: t, database: newDatabase(), log: "main", admin: check.Must(server.Connect(t.Context()))}
	t.Cleanup(r.admin.Close)
	r.sql("CREATE DATABASE " + r.database + "; USE " + r.database)
	r.url = parseURL(server.URL(r.database))
	r.store = r.open(r.url)
	return r
}

func (r *rig) open(url driver.URL) *mysql.Store {
	store := mysql.Open(url)
	r.t.Cleanup(func() { check.OK(r.t, store.Close()) })
	return store
}

func (r *rig) sql(statements string) string {
	r.t.Helper()
	return mysqltest.On(r.t, r.admin, statements)
}

// want checks the rows of a query.
func (r *rig) want(query string, rows ...string) {
	r.t.Helper()
	check.Equal(r.t, r.sql(query), strings.Join(rows, "\n"))
}

// next returns the span that fits, with an entry for each list.
func (r *rig) next(entries ...[]span.Mutation) span.Span {
	s := spantest.Of(r.at, entries...)
	if r.at == 0 {
		s = check.Must(span.Decode(span.Position{}, s.To(), s.Bytes()))
	}
	return s.WithSchemas(r.schemas)
}

func (r *rig) try(mutations ...span.Mutation) error {
	err := r.store.Apply(r.t.Context(), r.log, r.next(mutations))
	if err == nil {
		r.at++
	}
	return err
}

func (r *rig) apply(mutations ...span.Mutation) {
	r.t.Helper()
	check.OK(r.t, r.try(mutations...))
}

// rejects returns the remedy for the rejection of an entry.
func (r *rig) rejects(cause string, mutations ...span.Mutation) (remedy string) {
	r.t.Helper()
	err := r.try(mutations...)
	check.Error(r.t, err, cause)
	if _, ok := errors.AsType[apply.Rejected](err); !ok {
		r.t.Fatalf("this is no rejection: %v", err)
	}
	return problem.Remedy(err)
}

// rejectsUntilFixed runs the statement that the remedy names, after which the entry must go in.
func (r *rig) rejectsUntilFixed(cause string, mutations ...span.Mutation) {
	r.t.Helper()
	remedy := r.rejects(cause, mutations...)
	_, statement, _ := strings.Cut(remedy, ": ")
	r.sql(statement)
	r.apply(mutations...)
}

// A source makes the mutations of one schema.
type source struct {
	span.Schema
	encoder *sqlrow.Encoder
}

// source adds a schema whose key has the columns in a list with commas. Columns with no ID get their number.
func (r *rig) source(table, key string, columns ...span.Column) source {
	for i := range columns {
		if columns[i].ID == 0 {
			columns[i].ID = uint32(i + 1)
		}
	}
	schema := check.Must(span.NewSchema(table, columns, strings.FieldsFunc(key, func(c rune) bool { return c == ',' })))
	r.schemas = r.schemas.With(schema)
	return source{schema, sqlrow.NewEncoder(schema)}
}

func postgres(name, typ string) span.Column {
	return span.Column{Name: name, PostgresType: typ, PostgresModifier: -1}
}

// native returns a MySQL source's column, whose type may be followed by COLLATE.
func native(name, typ string) span.Column {
	typ, collation, _ := strings.Cut(typ, " COLLATE ")
	return span.Column{Name: name, MySQLType: typ, MySQLCollation: collation, LogicalType: check.Must(driver.ParseType(typ)).Logical()}
}

func withID(id uint32, c span.Column) span.Column {
	c.ID = id
	return c
}

const null = "<null>"

func rowOf(values []string) (row sqlrow.Row) {
	for _, value := range values {
		if row = append(row, append([]byte{}, value...)); value == null {
			row[len(row)-1] = nil
		}
	}
	return row
}

func (s source) put(values ...string) span.Mutation {
	var key []byte
	if len(s.Key()) > 0 {
		key = s.encoder.AppendKey([]byte{}, rowOf(values))
	}
	return span.Put(s.Table(), key, s.encoder.AppendRow(nil, rowOf(values))).WithSchema(s.ID())
}

// delete takes a row's values as far as the last of its key.
func (s source) delete(values ...string) span.Mutation {
	row := rowOf(values)
	if len(s.Key()) == 0 {
		return span.NewMutation(span.OpDelete, s.Table(), nil, s.encoder.AppendRow(nil, row)).WithSchema(s.ID())
	}
	return span.NewMutation(span.OpDelete, s.Table(), s.encoder.AppendKey([]byte{}, row), s.encoder.AppendKeyColumns(nil, row)).WithSchema(s.ID())
}

func (s source) truncate() span.Mutation { return span.Truncate(s.Table()).WithSchema(s.ID()) }

func (s source) alter(before source, defaults string) span.Mutation {
	a := span.Alteration{Before: before.Schema}
	if defaults != "" {
		a.Defaults = []byte(defaults)
	}
	return span.Alter(s.Schema, a)
}

func (s source) mark(kind span.AlterKind, before source) span.Mutation {
	return span.Alter(s.Schema, span.Alteration{Kind: kind, Before: before.Schema}).AsCopied(span.RepairCopy)
}

// copy returns all mutations of a copy.
func (s source) copy(before source, puts ...span.Mutation) []span.Mutation {
	all := []span.Mutation{s.mark(span.BeginCopy, before)}
	for _, m := range puts {
		all = append(all, m.AsCopied(span.RepairCopy))
	}
	return append(all, s.mark(span.EndCopy, before))
}

// shows checks that verify finds just the rows of some puts, and the types that it expects.
func (r *rig) shows(s source, puts ...span.Mutation) {
	r.t.Helper()
	view := check.Must(mysql.OpenView(r.t.Context(), r.url, r.log, []span.Schema{s.Schema}))
	defer view.Close()
	check.Equal(r.t, view.Position().Index(), r.at)
	check.Equal(r.t, check.Must(view.OtherTypes(r.t.Context(), s.Schema)), nil)
	var got, want []string
	check.OK(r.t, view.Each(r.t.Context(), s.Schema, func(key, value []byte) error {
		got = append(got, fmt.Sprintf("%s=%s", key, value))
		return nil
	}))
	for _, m := range puts {
		m = check.Must(view.Normalize(s.Schema, m))
		want = append(want, fmt.Sprintf("%s=%s", m.Key(), m.Value()))
	}
	slices.Sort(got)
	slices.Sort(want)
	check.Equal(r.t, strings.Join(got, "\n"), strings.Join(want, "\n"))
}
