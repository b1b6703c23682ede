package record

import (
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/span"
)

// A Table is what a registered table declares.
type Table struct {
	Name    string
	Columns []column.Field
	// Key names the columns from which the log makes each record's key.
	Key    []string
	Rescue bool
	// DeadLetters names the table that gets the records which do not fit this one.
	DeadLetters string
}

// TableOf returns what a registered table's schema declares.
func TableOf(schema span.Schema) (Table, error) {
	format, err := FormatOf(schema)
	return Table{schema.Table(), format.Fields, schema.Key(), schema.Rescue(), schema.DeadLetters()}, err
}

// Check returns an error if the table cannot be registered.
func (t Table) Check() error {
	if err := errors.Join(limit.CheckName("table", t.Name), CheckColumns(t.Columns)); err != nil {
		return err
	}
	for i, name := range t.Key {
		switch c := column.Find(t.Columns, name); {
		case c < 0 || slices.Contains(t.Key[:i], name):
			return fmt.Errorf("the key has %.255q twice, or that is no column", name)
		case !canBeKey(t.Columns[c].Type):
			return fmt.Errorf("the key cannot have the column %q, which is of the type %v", name, t.Columns[c].Type)
		}
	}
	if t.DeadLetters == t.Name {
		return errors.New("a table cannot be its own dead-letter table")
	}
	if t.DeadLetters != "" {
		return limit.CheckName("dead-letter table", t.DeadLetters)
	}
	return nil
}

// canBeKey leaves out floats and JSON, since equal ones may differ in their bits or text.
func canBeKey(t column.Type) bool {
	return !t.Kind.Nested() && t.Kind != column.Float && t.Kind != column.Double && !t.JSON
}

// Extended returns the table after it is declared again. It may gain optional columns, units, zones and a rescue column, and
// get another dead-letter table. A key, dead-letter table or protocol's column that the next declaration leaves out stays.
func (t Table) Extended(next Table) (_ Table, err error) {
	if t.Rescue && !next.Rescue {
		return t, errors.New("the table has a rescue column, which cannot be removed")
	}
	if len(next.Key) > 0 && !slices.Equal(t.Key, next.Key) {
		return t, fmt.Errorf("the table's key is %q, and cannot become %q", t.Key, next.Key)
	}
	if next.DeadLetters != "" {
		t.DeadLetters = next.DeadLetters
	}
	t.Rescue = next.Rescue
	t.Columns, err = column.Extend(t.Columns, column.WithMissing(next.Columns, ProtocolColumnsOf(t)))
	return t, err
}

// With returns the whole declaration for one that has only what the table is to gain.
func (t Table) With(more Table) Table {
	more.Rescue = more.Rescue || t.Rescue
	more.Columns = withFields(t.Columns, more.Columns)
	return more
}

// withFields declares anew a field that is there already, but keeps its `not null` and the fields inside it.
func withFields(old, more []column.Field) []column.Field {
	all, indexes := slices.Clone(old), column.Indexes(old)
	for _, f := range more {
		i, exists := indexes[f.Name]
		if !exists {
			all = append(all, f)
			continue
		}
		delete(indexes, f.Name) // so that a name which is given twice is refused
		if f.Kind == old[i].Kind {
			f.Required, f.Fields = f.Required || old[i].Required, withFields(old[i].Fields, f.Fields)
		}
		all[i] = f
	}
	return all
}
