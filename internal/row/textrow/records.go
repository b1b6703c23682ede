package textrow

import (
	"strconv"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/driver/pg"
	rowcolumn "github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// A RecordReader decodes the records of one schema of a registered table, just as the log did.
type RecordReader struct {
	batch   *rowcolumn.Batch
	decoder record.Decoder
	key     *record.KeyReader // nil if the table declares no key
	// all and keyPlaces are places among the columns that are kept.
	all, keyPlaces []int
}

// ReadRegistered returns the schema under which a registered table is kept in SQL. One that declares a key has a
// column for each field. Any other is kept as keys and values, for which the zero Schema stands, and has a reader only
// if its records have to become JSON first.
func ReadRegistered(schema span.Schema) (kept span.Schema, r *RecordReader, err error) {
	if message, _ := schema.Message(); message == "" && len(schema.Key()) == 0 {
		return kept, nil, nil
	}
	declared, err := record.FormatOf(schema)
	if err != nil {
		return kept, nil, err
	}
	format := declared.NamedInOrder()
	r = &RecordReader{batch: rowcolumn.NewBatch(format.Columns())}
	r.decoder, err = format.NewDecoder(r.batch)
	if err != nil {
		return kept, nil, err
	}
	if format.Rescue {
		r.batch.Column(record.Rescued.Name).JSON = true
	}
	if len(schema.Key()) == 0 {
		return kept, r, nil
	}
	r.key = record.NewKeyReader(declared.Fields, schema.Key())
	names := namesOfFields(declared.Fields)
	var columns []span.Column
	for i, f := range declared.Fields {
		columns = append(columns, columnFor(names[i], f.Type))
	}
	if format.Rescue {
		columns = append(columns, span.Column{Name: record.Rescued.Name, PostgresType: "json", PostgresModifier: -1})
	}
	key := schema.Key()
	for i, name := range key {
		place := rowcolumn.Find(declared.Fields, name)
		key[i], r.keyPlaces = names[place], append(r.keyPlaces, place)
	}
	for i := range columns {
		r.all = append(r.all, i)
	}
	kept, err = span.NewSchema(schema.Table(), columns, key)
	return kept, r, err
}

// namesOfFields gives each field the first of NAME, NAME_2 and so on that PostgreSQL can have and no earlier field has.
// A registered table only gains fields at the end, so each keeps its column.
func namesOfFields(fields []rowcolumn.Field) (names []string) {
	taken := map[string]bool{record.Rescued.Name: true, "tableoid": true, "xmin": true, "cmin": true, "xmax": true, "cmax": true, "ctid": true}
	for _, f := range fields {
		withSuffix := func(suffix string) string {
			return strings.ToValidUTF8(f.Name[:min(len(f.Name), pg.MaxName-len(suffix))], "") + suffix
		}
		name := withSuffix("")
		for number := 2; taken[name]; number++ {
			name = withSuffix("_" + strconv.Itoa(number))
		}
		taken[name], names = true, append(names, name)
	}
	return names
}

func columnFor(name string, t rowcolumn.Type) span.Column {
	c := span.Column{Name: name, Required: t.Required}
	c.PostgresType, c.PostgresModifier = logical.ToPostgres(t.Kind.String())
	switch {
	case t.JSON: // jsonb would not keep its text, and refuses some values
		c.PostgresType = "json"
	case t.Kind.Nested():
		c.PostgresType = "jsonb"
	case t.Kind == rowcolumn.Decimal: // the modifier is 4 more than the precision and scale, in 16 bits each
		c.PostgresModifier = int32(t.Precision<<16|t.Scale) + 4
	}
	return c
}

// decode leaves a record in the batch's slot 0.
func (r *RecordReader) decode(value []byte) error {
	if r.batch.Size() > maxKept/2 {
		r.batch.Release()
	}
	r.batch.Reset()
	return r.decoder.Decode(value, r.batch.AddRow())
}

// AsJSON returns a protobuf record as JSON.
func (r *RecordReader) AsJSON(a *Arena, value []byte) ([]byte, error) {
	if err := r.decode(value); err != nil {
		return nil, err
	}
	start := len(a.text)
	a.text = record.AppendObject(a.text, r.batch.Columns, 0)
	return a.text[start:], nil
}

// HasKey reports whether the table declares a key, and so has a column for each field.
func (r *RecordReader) HasKey() bool { return r.key != nil }

// Row returns the row of a put, or the key of a delete, in a table that declares a key.
func (r *RecordReader) Row(a *Arena, m span.Mutation) (row sqlrow.Row, err error) {
	vectors, places := r.batch.Columns, r.all
	if m.Op() == span.OpDelete {
		vectors, places = r.key.Columns, r.keyPlaces
		err = r.key.Read(m.Key())
	} else {
		err = r.decode(m.Value())
	}
	if err != nil {
		return nil, err
	}
	row = a.Row(len(r.all))
	for i, v := range vectors {
		if !v.Valid(0) {
			continue
		}
		start := len(a.text)
		a.text = appendText(a.text, v)
		row[places[i]] = a.text[start:]
		if start == len(a.text) {
			row[places[i]] = []byte{} // the arena may be nil, which would be NULL
		}
	}
	return row, nil
}

// appendText appends the value in slot 0, in a form that PostgreSQL reads.
func appendText(b []byte, v *rowcolumn.Vector) []byte {
	switch v.Kind {
	case rowcolumn.String:
		return append(b, v.Bytes(0)...)
	case rowcolumn.Binary:
		return appendBinary(b, v.Bytes(0))
	case rowcolumn.Boolean:
		return append(b, v.Text(0)[0])
	case rowcolumn.Float, rowcolumn.Double:
		return append(b, strings.Replace(strings.TrimPrefix(v.Text(0), "+"), "Inf", "Infinity", 1)...)
	case rowcolumn.Timestamp:
		return time.UnixMicro(int64(v.U64[0])).UTC().AppendFormat(b, time.DateTime+".999999-07")
	case rowcolumn.Struct, rowcolumn.Array, rowcolumn.Map:
		return record.AppendJSON(b, v, 0)
	}
	return append(b, v.Text(0)...)
}
