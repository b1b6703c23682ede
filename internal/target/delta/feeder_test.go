package delta

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

// A feeder keeps a log, and delivers it to a table or a lake.
type feeder struct {
	*testing.T
	store
	files   bucket.Bucket
	pattern Pattern
	options Options
	schemas span.Schemas
	entries [][]span.Mutation
}

func newFeeder(t *testing.T, files bucket.Bucket, pattern Pattern, o Options) *feeder {
	f := &feeder{T: t, files: files, pattern: pattern, options: o}
	f.reopen()
	t.Cleanup(func() { check.OK(t, f.Close()) })
	return f
}

func newLatest(t *testing.T, partitionBy ...string) *feeder {
	o := Options{Latest: true}
	for _, item := range partitionBy {
		check.OK(t, o.PartitionBy.Add(item))
	}
	return newFeeder(t, newMemory(), "", o)
}

func (f *feeder) reopen() {
	if f.store != nil {
		check.OK(f, f.Close())
	}
	if f.pattern == "" {
		f.store = Open(f.files, f.options, quiet)
	} else {
		f.store = OpenLake(f.files, f.pattern, f.options, quiet)
	}
}

// source returns a source's schema. Each column is ID:NAME:TYPE, with a * before those of the key.
func (f *feeder) source(table string, columns ...string) span.Schema {
	var all []span.Column
	var key []string
	for _, text := range columns {
		parts := strings.SplitN(strings.TrimPrefix(text, "*"), ":", 3)
		all = append(all, span.Column{ID: uint32(parts[0][0] - '0'), Name: parts[1], PostgresType: parts[2], PostgresModifier: -1})
		if name, isMoney := strings.CutSuffix(parts[2], "(10,2)"); isMoney {
			all[len(all)-1].PostgresType, all[len(all)-1].PostgresModifier = name, 10<<16+2+4
		}
		if text[0] == '*' {
			key = append(key, parts[1])
		}
	}
	return f.know(check.Must(span.NewSchema(table, all, key)))
}

func (f *feeder) registered(table, columns string, key ...string) span.Schema {
	return f.know(check.Must(record.Table{Name: table, Columns: check.Must(column.ParseList(columns)), Key: key}.Schema()))
}

func (f *feeder) know(s span.Schema) span.Schema {
	f.schemas = f.schemas.With(s)
	return s
}

// put and deleteOf give a source's mutation no key, since a table of present rows goes by the key's columns.
func put(s span.Schema, value string) span.Mutation {
	return span.Put(s.Table(), nil, []byte(value)).WithSchema(s.ID())
}

func deleteOf(s span.Schema, value string) span.Mutation {
	return span.NewMutation(span.OpDelete, s.Table(), nil, []byte(value)).WithSchema(s.ID())
}

func (f *feeder) spanOf(after, to int) span.Span {
	var transactions []span.Transaction
	for _, mutations := range f.entries[after:to] {
		var draft span.Draft
		check.OK(f, draft.Add(mutations...))
		transactions = append(transactions, draft.Take(0, false))
	}
	return span.New(spantest.At(uint64(after)), 1, 0, transactions).WithSchemas(f.schemas)
}

// deliver sends what the store lacks, up to an index.
func (f *feeder) deliver(to int) (*connector.Rejection, error) {
	pos, err := f.Position(f.Context(), "main")
	if err != nil {
		return nil, err
	}
	_, rejection, err := (&apply.Committer{Store: f.store, Log: "main"}).Commit(f.Context(), []span.Span{f.spanOf(int(pos.Index()), to)})
	return rejection, err
}

// commit appends an entry, and delivers the log.
func (f *feeder) commit(mutations ...span.Mutation) {
	f.Helper()
	f.entries = append(f.entries, mutations)
	rejection, err := f.deliver(len(f.entries))
	check.OK(f, err)
	if rejection != nil {
		f.Fatalf("it rejected entry %d: %s", rejection.Index, rejection.Reason)
	}
}

// refuses checks that an entry is rejected, and takes it out of the log again.
func (f *feeder) refuses(m span.Mutation, parts ...string) {
	f.Helper()
	f.entries = append(f.entries, []span.Mutation{m})
	rejection, err := f.deliver(len(f.entries))
	check.OK(f, err)
	if rejection == nil {
		f.Fatal("it took the entry")
	}
	check.Error(f, errors.New(rejection.Reason+". "+rejection.Remedy), parts...)
	f.entries = f.entries[:len(f.entries)-1]
}

// rowsIn returns a Delta table's rows as NAME=VALUE…, sorted. It reads the files through another store.
func rowsIn(files bucket.Bucket) (rows []string) {
	s := Open(files, Options{Latest: latest(files).definition != nil && latest(files).definition.holdsLatest()}, quiet)
	defer s.Close()
	stored, _, err := s.readVersion(context.Background(), "main")
	err = s.newStoredRows("main").eachOf(context.Background(), check.Must(stored, err), func(_ string, _, value []byte) error {
		rows = append(rows, strings.NewReplacer(`\"`, `'`, `"`, "").Replace(string(value)))
		return nil
	})
	slices.Sort(rows)
	return check.Must(rows, err)
}

func (f *feeder) has(rows ...string) {
	f.Helper()
	check.Equal(f, rowsIn(f.files), rows)
}

func (f *feeder) columns() string { return column.Format(latest(f.files).definition.columns) }

// useVectors gives the table the feature that it would get by growing.
func (f *feeder) useVectors() {
	d := latest(f.files).definition
	commitAsOther(f.T, f.files, action{Protocol: d.withFeature(deletionsFeature)}, action{Metadata: d.with(enableDeletions, "true").metadata})
}
