//go:build postgres

package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/target/postgres"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

var (
	shared    *pgserver.Server // each test has a database of its own in it
	databases atomic.Int64
)

func TestMain(m *testing.M) {
	shared = check.Must(pgserver.New(context.Background(), "", "fsync = off"))
	code := m.Run()
	if err := shared.Remove(); err != nil {
		panic(err)
	}
	os.Exit(code)
}

const mainLog = "main"

// A rig is a store and its database.
type rig struct {
	t       testing.TB
	url     string
	store   *postgres.Store
	admin   *pgconn.PgConn
	at      uint64
	schemas span.Schemas
}

func newRig(t testing.TB) *rig {
	name := fmt.Sprint("test_", databases.Add(1))
	pgtest.SQL(t, shared.URL("postgres"), "CREATE DATABASE "+name)
	t.Cleanup(func() { pgtest.SQL(t, shared.URL("postgres"), "DROP DATABASE "+name+" WITH (FORCE)") })
	return rigAt(t, shared.URL(name))
}

func rigAt(t testing.TB, url string) *rig {
	r := &rig{t: t, url: url}
	r.store, r.admin = r.open(url), r.connect()
	return r
}

func (r *rig) open(url string) *postgres.Store {
	store := postgres.Open(check.Must(pg.ParseURL(url)))
	r.t.Cleanup(func() { check.OK(r.t, store.Close()) })
	return store
}

func (r *rig) connect() *pgconn.PgConn {
	config := check.Must(check.Must(pg.ParseURL(r.url)).Config(nil))
	config.RuntimeParams["application_name"] = "test"
	conn := check.Must(pgconn.ConnectConfig(r.t.Context(), &config.Config))
	r.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (r *rig) sql(statements string) string {
	r.t.Helper()
	return pgtest.On(r.t, r.admin, statements)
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

func (r *rig) try(entries ...[]span.Mutation) error {
	s := r.next(entries...)
	err := r.store.Apply(r.t.Context(), mainLog, s)
	if err == nil {
		r.at = s.To().Index()
	}
	return err
}

func (r *rig) apply(mutations ...span.Mutation) {
	r.t.Helper()
	check.OK(r.t, r.try(mutations))
}

// rejects checks that an entry is rejected with the words, and leaves the position.
func (r *rig) rejects(words string, mutations ...span.Mutation) {
	r.t.Helper()
	err := r.try(mutations)
	check.Error(r.t, err, words)
	if !isRejection(err) {
		r.t.Fatalf("not a rejection: %v", err)
	}
	check.Equal(r.t, check.Must(r.store.Position(r.t.Context(), mainLog)).Index(), r.at)
}

func isRejection(err error) bool {
	_, rejected := errors.AsType[apply.Rejected](err)
	return rejected
}

func transient(t testing.TB, err error, words ...string) {
	t.Helper()
	check.Error(t, err, words...)
	if isRejection(err) || errors.Is(err, shard.ErrMoved) {
		t.Fatalf("not a transient error: %v", err)
	}
}

// A source makes one table's mutations as the PostgreSQL source does.
type source struct {
	span.Schema
	encoder *sqlrow.Encoder
}

// table returns a source. Columns are "NAME TYPE" or "NAME TYPE/MODIFIER", and those of the key start with *.
func (r *rig) table(name string, specs ...string) source {
	var columns []span.Column
	var key []string
	for _, spec := range specs {
		name, typ, _ := strings.Cut(spec, " ")
		name, inKey := strings.CutPrefix(name, "*")
		if inKey {
			key = append(key, name)
		}
		typ, modifier, _ := strings.Cut(typ+"/-1", "/")
		modifier, _, _ = strings.Cut(modifier, "/")
		columns = append(columns, span.Column{Name: name, PostgresType: typ, PostgresModifier: int32(check.Must(strconv.Atoi(modifier)))})
	}
	return r.source(name, columns, key...)
}

func (r *rig) source(name string, columns []span.Column, key ...string) source {
	schema := check.Must(span.NewSchema(name, columns, key))
	r.schemas = r.schemas.With(schema)
	return source{schema, sqlrow.NewEncoder(schema)}
}

func rowOf(values []any) pg.Row {
	row := make(pg.Row, len(values))
	for i, value := range values {
		if value != nil {
			row[i] = fmt.Append([]byte{}, value)
		}
	}
	return row
}

func (s source) put(values ...any) span.Mutation { return s.mutation(span.OpPut, rowOf(values)) }

// delete takes a row up to the last column of its key.
func (s source) delete(values ...any) span.Mutation { return s.mutation(span.OpDelete, rowOf(values)) }

func (s source) truncate() span.Mutation { return span.Truncate(s.Table()).WithSchema(s.ID()) }

func (s source) mutation(op span.Op, row pg.Row) span.Mutation {
	var key []byte
	value := s.encoder.AppendRow
	if len(s.encoder.KeyColumns()) > 0 {
		key = s.encoder.AppendKey([]byte{}, row)
		if op == span.OpDelete {
			value = s.encoder.AppendKeyColumns
		}
	}
	return span.NewMutation(op, s.Table(), key, value(nil, row)).WithSchema(s.ID())
}

// raw returns a put with any value.
func (s source) raw(value string) span.Mutation {
	return span.Put(s.Table(), []byte("k"), []byte(value)).WithSchema(s.ID())
}

func many(n int, mutation func(i int) span.Mutation) []span.Mutation {
	mutations := make([]span.Mutation, n)
	for i := range mutations {
		mutations[i] = mutation(i)
	}
	return mutations
}

// sizes are numbers of rows that go one by one, as arrays, and by COPY.
var sizes = []int{1, 10, 300}

func put(table, key, value string) span.Mutation { return span.Put(table, []byte(key), []byte(value)) }
