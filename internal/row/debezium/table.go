// Package debezium writes a source's changes as Debezium 3.6 does with its defaults and Kafka Connect's JsonConverter.
package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/tablename"
	"github.com/logplayer/logplayer/span"
)

// Options configure a Table.
type Options struct {
	// Server is what Debezium calls topic.prefix.
	Server string
	// Name begins the names of the table's schemas. Debezium uses that of its topic.
	Name string
	// Bare leaves the schemas out, as JsonConverter does with schemas.enable=false.
	Bare bool
	// MySQL asks for the envelope of that connector, and not of PostgreSQL's.
	MySQL bool
	// PreciseUnsigned makes a decimal of a bigint unsigned, as bigint.unsigned.handling.mode=precise does.
	PreciseUnsigned bool
}

// A Table writes the events of one schema. It is not safe for concurrent use.
type Table struct {
	columns   []column
	byName    map[string]int
	key       []int
	isOfMySQL bool
	// database is for an event whose origin has none.
	database string
	// These are the parts that all its events share.
	keyHead, valueHead, tail, sourceHead, sourceNames []byte

	input   bytes.Buffer
	decoder jsontext.Decoder
	text    []byte
	// unconverted has the members of Unconverted's object.
	unconverted []byte
}

type column struct {
	fieldType
	name     string
	member   []byte // its quoted name and a colon
	required bool
}

// NewTable takes the schema of a source's table.
func NewTable(schema span.Schema, o Options) *Table {
	t, types := &Table{byName: map[string]int{}, isOfMySQL: o.MySQL}, newTypeFinder(schema)
	for i, c := range schema.Columns() {
		f, isMySQLs := mySQLType(c, o.PreciseUnsigned)
		if !isMySQLs {
			f = types.of(c)
		}
		required := c.Required && (!f.needsNull || slices.Contains(schema.Key(), c.Name))
		t.byName[c.Name] = i
		t.columns = append(t.columns, column{f, c.Name, []byte(quote(c.Name) + ":"), required})
	}
	for _, name := range schema.Key() {
		t.key = append(t.key, t.byName[name])
	}
	if !o.Bare {
		t.keyHead, t.valueHead, t.tail = schemaHead(t.keySchema(o.Name)), schemaHead(t.envelopeSchema(o.Name)), []byte("}")
	}
	namespace, table := tablename.Split(schema.Table())
	t.sourceHead = fmt.Appendf(nil, `,"source":{"version":"3.6.0.LogPlayer","connector":"%s","name":%s,"ts_ms":`, t.connector(), quote(o.Server))
	t.sourceNames = fmt.Appendf(nil, `,"schema":%s,"table":%s,"txId":`, quote(namespace), quote(table))
	if t.isOfMySQL {
		t.database = namespace
		t.sourceNames = fmt.Appendf(nil, `,"table":%s,"server_id":0,"gtid":null,"file":"","pos":`, quote(table))
	}
	return t
}

func (t *Table) connector() string {
	if t.isOfMySQL {
		return "mysql"
	}
	return "postgresql"
}

// HasKey reports whether its events have keys.
func (t *Table) HasKey() bool { return len(t.key) > 0 }

// A Row has the JSON that the log has for each column, and nil for one that it lacks.
type Row [][]byte

var lenient = jsontext.AllowDuplicateNames(true) // which saves the decoder a set of names

// Read splits a mutation's value into a row, whose memory it reuses. The row points into the value.
func (t *Table) Read(row Row, value []byte) (Row, error) {
	row = slices.Grow(row[:0], len(t.columns))[:len(t.columns)]
	clear(row)
	t.input = *bytes.NewBuffer(value)
	d := &t.decoder
	d.Reset(&t.input, lenient)
	if token, err := d.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errors.New("its value is not a JSON object")
	}
	for i := 0; d.PeekKind() != '}'; i++ {
		name, err := d.ReadValue()
		if err == nil && (i >= len(t.columns) || !bytes.HasPrefix(t.columns[i].member, name)) {
			i, err = t.find(name)
		}
		if err != nil {
			return nil, err
		}
		field, err := d.ReadValue()
		if err != nil {
			return nil, err
		}
		row[i] = value[int(d.InputOffset())-len(field) : d.InputOffset()]
	}
	return row, nil
}

func (t *Table) find(quotedName []byte) (int, error) {
	i, found := t.byName[string(t.textOf(quotedName))]
	if !found {
		return 0, fmt.Errorf("its schema has no column %.80s", quotedName)
	}
	return i, nil
}

// textOf returns the source's own text of a value, which lasts until the next call.
func (t *Table) textOf(value []byte) []byte {
	switch {
	case value[0] != '"':
		return value
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	t.text, _ = jsontext.AppendUnquote(t.text[:0], value) // the decoder has checked it
	return t.text
}

// AppendKey appends the key of a row's events.
func (t *Table) AppendKey(b []byte, row Row) ([]byte, error) {
	b, err := t.AppendKeyPayload(append(b, t.keyHead...), row)
	return append(b, t.tail...), err
}

// AppendKeyPayload appends a key without its schema.
func (t *Table) AppendKeyPayload(b []byte, row Row) (_ []byte, err error) {
	separator := byte('{')
	for _, i := range t.key {
		c := &t.columns[i]
		b, separator = append(append(b, separator), c.member...), ','
		switch {
		case row[i] == nil:
			return b, fmt.Errorf("it lacks the key's column %q", c.name)
		case c.convert == nil && row[i][0] == '"': // a key's bytes decide its partition, so they must be Debezium's
			b = appendJavaString(b, t.textOf(row[i]))
		default:
			b, err = t.appendField(b, c, row[i], true)
		}
		if err != nil {
			return b, err
		}
	}
	return append(b, '}'), nil
}

// ErrNoPlaceholder is the cause for refusing a partial row that lacks a column of some types.
var ErrNoPlaceholder = errors.New("Debezium has no placeholder for its type") //nolint:staticcheck // a name

// ErrUnfit is the cause for refusing a value of a key or a NOT NULL column.
var ErrUnfit = errors.New("which Debezium's format cannot hold, and cannot be null")

// ErrOverflow is the cause for refusing a bigint unsigned of 2^63 or more, for which Debezium writes a negative number.
var ErrOverflow = errors.New("by default that column is a signed number there")

// appendRow writes a column that is left out as Debezium does: with a placeholder in a partial put, and otherwise with
// null or its type's zero, as in the old row of a table without REPLICA IDENTITY FULL.
func (t *Table) appendRow(b []byte, row Row, partial bool) (_ []byte, err error) {
	if row == nil {
		return append(b, "null"...), nil
	}
	b = append(b, '{')
	for i := range t.columns {
		c := &t.columns[i]
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, c.member...)
		switch {
		case row[i] != nil:
			b, err = t.appendField(b, c, row[i], c.required)
		case partial && c.placeholder == "":
			err = fmt.Errorf("it leaves out column %q, and %w", c.name, ErrNoPlaceholder)
		case partial:
			b = append(b, c.placeholder...)
		case c.required:
			b = append(b, c.zero...)
		default:
			b = append(b, "null"...)
		}
		if err != nil {
			return b, err
		}
	}
	return append(b, '}'), nil
}

func (t *Table) appendField(b []byte, c *column, value []byte, required bool) ([]byte, error) {
	switch {
	case value[0] == 'n' && required: // an old row from before its column became NOT NULL
		return append(b, c.zero...), nil
	case value[0] == 'n', c.convert == nil && value[0] == '"':
		return append(b, value...), nil
	case c.convert == nil:
		return appendString(b, value), nil
	}
	if converted, ok := c.convert(b, t.textOf(value)); ok {
		return converted, nil
	}
	if required {
		err := fmt.Errorf("column %q has %.40s, %w", c.name, value, ErrUnfit)
		if c.unfit != nil {
			err = fmt.Errorf("%w: %w", err, c.unfit)
		}
		return b, err
	}
	t.unconverted = append(append(append(t.unconverted, ','), c.member...), value...)
	return append(b, "null"...), nil
}

// AppendUnconverted appends a JSON object with the log's form of each value that the last event's new row, or else its
// old one, has as null because the format cannot hold it, such as a numeric NaN. It appends nothing if there is none.
func (t *Table) AppendUnconverted(b []byte) []byte {
	if len(t.unconverted) == 0 {
		return b
	}
	return append(append(append(b, '{'), t.unconverted[1:]...), '}')
}
