package delta

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// Options are what a target's config says of its tables.
type Options struct {
	// Latest makes a table hold its present rows, and not every change.
	Latest      bool
	PartitionBy Partitioning
	// History, if it is not 0, is how long a table keeps its versions.
	History time.Duration

	// isOfLake means that the table is one of many, which share the rest.
	isOfLake bool
	*shared
}

// shared is what the tables of one target have in common.
type shared struct {
	// compactions has a value for each one that is under way, since each holds files in memory.
	compactions chan struct{}
	registered  atomic.Pointer[func(table string) (span.Schema, bool)]
	checker     record.Checker
}

func (o Options) withShared() Options {
	if o.shared == nil {
		o.shared = &shared{compactions: make(chan struct{}, 1)}
	}
	return o
}

// UseTables implements connector.Typer.
func (s *shared) UseTables(registered func(table string) (span.Schema, bool)) {
	s.registered.Store(&registered)
}

// A typer finds the schemas of mutations. It must be closed.
type typer struct {
	*shared
	// These are of the last table that had a mutation with no schema.
	table  string
	schema span.Schema
	trial  *record.Trial
}

var errNoSchema = errors.New("it came without its schema")

// give gives a record from before its table was registered the table's present schema and key, if it fits them.
func (t *typer) give(m *span.Mutation) {
	if m.Table() != t.table {
		t.lookUp(m.Table())
	}
	if t.trial == nil {
		return
	}
	if fit, err := t.trial.Check(m); err == nil {
		*m = m.WithSchema(t.schema.ID())
		if fit.Key != nil {
			*m = m.WithKey(fit.Key)
		}
	}
}

// schemaOf returns one whose ID is 0 if the mutation has none, or has come without it.
func (t *typer) schemaOf(e span.Entry, m span.Mutation) span.Schema {
	if m.SchemaID() == t.schema.ID() {
		return t.schema
	}
	schema, _ := e.Schema(m)
	return schema
}

func (t *typer) lookUp(table string) {
	t.close()
	t.table, t.trial = table, nil
	registered := t.registered.Load()
	if registered == nil {
		return
	}
	if schema, found := (*registered)(table); found {
		t.schema = schema
		t.trial, _ = t.checker.Begin(schema) // the log has begun one with it
	}
}

func (t *typer) close() { t.trial.End() }
