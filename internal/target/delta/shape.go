package delta

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// A table of present rows has the columns of one table of the log, and no others until a row needs one: `_key` for a key
// that is not made of columns, and `_rescued` for a value that Delta lacks.
const (
	// rowsProperty is "latest" in such a table, and "changes" in one that has been.
	rowsProperty = "logplayer.rows"
	// tableProperty has the name of the log's table, and keyProperty a JSON array of its key's columns. A table
	// lacks both until its first mutation.
	tableProperty = "logplayer.table"
	keyProperty   = "logplayer.key"
	// sourceProperty is set if the table is a source's.
	sourceProperty = tableProperty + ".fromSource"
)

var keyColumn = column.Field{Name: "_key", Type: column.Type{Kind: column.String}}

func (d *definition) holdsLatest() bool { return d.Configuration[rowsProperty] == "latest" }

func (d *definition) isDefined() bool { return d.Configuration[tableProperty] != "" }

// undefined returns the definition of a table of present rows before its first mutation. It has a column, since engines
// refuse a table with none.
func (d *definition) undefined() *definition {
	return d.without(tableProperty, keyProperty, renamedPrefix).with(rowsProperty, "latest", arraysProperty, "true").withOnly(keyColumn)
}

func (d *definition) key() (columns []string) {
	_ = json.Unmarshal([]byte(d.Configuration[keyProperty]), &columns) // a table that is not defined has no rows to find
	return columns
}

// ownColumns returns those that the log's table has.
func (d *definition) ownColumns() []column.Field {
	return slices.DeleteFunc(slices.Clone(d.columns), func(c column.Field) bool { return record.IsReserved(c.Name) || d.isDerived(c.Name) })
}

// A shape is a schema as a table of present rows takes it.
type shape struct {
	record.Format // whose fields have their columns' names
	key           []string
	definition    *definition // with all the columns that the format needs
}

func isSources(schema span.Schema) bool { return schema.ID() != 0 && !schema.Registered() }

// shapeOf returns the shape of a schema, whose ID is 0 for mutations that have none. It adds the columns that the
// table lacks.
func (d *definition) shapeOf(schema span.Schema) (s shape, err error) {
	s.key = []string{}
	s.Format, d, err = d.namedFormat(schema)
	if err != nil {
		return s, err
	}
	for _, name := range schema.Key() {
		i := slices.IndexFunc(schema.Columns(), func(c span.Column) bool { return c.Name == name })
		s.key = append(s.key, s.Fields[i].Name)
	}
	needed := s.Fields
	if schema.Rescue() {
		needed = s.Columns()
	}
	if i := slices.IndexFunc(needed, func(c column.Field) bool { return d.isDerived(c.Name) }); i >= 0 {
		return s, fmt.Errorf("its column %q has the name of one that the Delta table derives for its partitions", needed[i].Name)
	}
	s.definition, err = d.withColumns(needed)
	return s, err
}

// shapeAnew is shapeOf for a table that is to have just the schema's columns and key, and the target's partitions.
func (d *definition) shapeAnew(table string, schema span.Schema, o Options) (shape, error) {
	s, err := d.undefined().withOnly().shapeOf(schema)
	if err == nil && len(s.Fields) == 0 { // PostgreSQL allows a table with no columns
		s.definition = s.definition.withOnly(keyColumn)
	}
	if err != nil {
		return s, err
	}
	if isSources(schema) {
		s.definition = s.definition.with(sourceProperty, "true")
	}
	s.definition, err = s.definition.with(tableProperty, table, keyProperty, string(mustMarshal(s.key))).partitionedBy(o)
	return s, err
}

// shapeAsIs is shapeOf for a table that has rows. A registered table may add columns, while a source says so in an alter.
func (d *definition) shapeAsIs(schema span.Schema) (shape, error) {
	s, err := d.shapeOf(schema)
	switch {
	case err != nil:
		return s, err
	case !slices.Equal(s.key, d.key()) && (schema.ID() != 0 || d.isSources()): // a record with no schema goes by its own key
		return s, fmt.Errorf("its key is %q, and that of the Delta table is %q", s.key, d.key())
	case isSources(schema) && (s.definition != d || len(s.Fields) != len(d.ownColumns())):
		return s, fmt.Errorf("its columns are %.300s, and those of the Delta table are %.300s", column.Format(s.Fields), column.Format(d.ownColumns()))
	}
	return s, nil
}

func (d *definition) isSources() bool { return d.Configuration[sourceProperty] != "" }

func (d *definition) mayBeRedeclared(schema span.Schema) bool {
	return schema.Registered() && !d.isSources()
}

// redeclared returns the definition for a table that has been registered since the Delta table got its rows, or dropped and
// registered again. It has the new key, and the changes of columns that a table of changes would get at an index.
func (d *definition) redeclared(schema span.Schema, index uint64) (_ *definition, changes []parquetfile.Change, err error) {
	format, err := d.formatOf(schema)
	if err == nil {
		changes, err = d.changesFor(format, index)
	}
	if err == nil {
		d, err = d.withChanges(changes)
	}
	if err != nil {
		return nil, nil, err
	}
	s, err := d.shapeOf(schema)
	if err != nil {
		return nil, nil, err
	}
	return s.definition.with(keyProperty, string(mustMarshal(s.key))), changes, nil
}

// checkTable returns an error unless the Delta table may hold the present rows of a table of the log.
func (d *definition) checkTable(table string) error {
	switch holds := cmp.Or(d.Configuration[tableProperty], table); {
	case !d.createdByUs():
		return lastingError{fmt.Errorf("another engine has made the Delta table, so it cannot hold just the present rows of %q", table),
			"Set the target's url to a new table, and reload"}
	case !d.holdsLatest():
		return otherMode("every change", "the present rows")
	case holds != table:
		return lastingError{fmt.Errorf("the Delta table holds the present rows of %q, and can hold no others", holds),
			"Give each table a Delta table of its own, with {schema} and {table} in the target's url. Or name just one in its `tables`"}
	}
	return nil
}

// checkLatestRefill is checkRefill for a table of present rows.
func (d *definition) checkLatestRefill(o Options, schemas []span.Schema) error {
	for _, schema := range schemas {
		err := d.checkTable(schema.Table())
		if err == nil {
			var s shape
			s, err = d.shapeAnew(schema.Table(), schema, o)
			d = s.definition
		}
		if err != nil {
			return asProblem(fmt.Errorf("the Delta table would take no rows of table %q afterwards: %w", schema.Table(), err))
		}
	}
	return nil
}

// asProblem gives an error the remedy that a rejection for it would show.
func asProblem(err error) error {
	if lasting, ok := errors.AsType[lastingError](err); ok {
		return problem.Errorf("%w", err).Fix("%s", lasting.Remedy("NAME"))
	}
	return err
}
