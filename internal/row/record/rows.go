package record

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/span"
)

func fieldOf(name string, kind column.Kind) column.Field {
	return column.Field{Name: name, Type: column.Type{Kind: kind}}
}

// Metadata are the columns that say where a row came from, and what it does.
var Metadata = []column.Field{
	fieldOf("_log", column.String), fieldOf("_index", column.Long), fieldOf("_ordinal", column.Integer), fieldOf("_time", column.Timestamp),
	fieldOf("_table", column.String), fieldOf("_op", column.String), fieldOf("_key", column.String),
}

// Value holds the whole value of a mutation that has no schema.
var Value = fieldOf("_value", column.String)

// Untyped is the format of mutations that have no schema.
var Untyped = Format{Fields: []column.Field{Value}, untyped: true}

// ErrKey is returned for a key that the column _key cannot hold.
var ErrKey = errors.New("its key is not UTF-8 text")

// Rows are mutations of one format, as a batch with a row for each.
type Rows struct {
	*column.Batch
	decoder Decoder
	own     []*column.Vector // the columns of the format's fields
	// The metadata columns. Each is nil if the batch does not have it.
	log, index, ordinal, time, table, op, key *column.Vector
}

// NewRows returns rows with the given columns: those of the format, and any of Metadata.
func NewRows(format Format, columns []column.Field) (*Rows, error) {
	r := &Rows{Batch: column.NewBatch(columns)}
	for i, v := range []**column.Vector{&r.log, &r.index, &r.ordinal, &r.time, &r.table, &r.op, &r.key} {
		*v = r.Column(Metadata[i].Name)
		if *v != nil {
			(*v).Implicit = v != &r.key
		}
	}
	for _, f := range format.Fields {
		r.own = append(r.own, r.Column(f.Name))
	}
	var err error
	r.decoder, err = format.NewDecoder(r.Batch)
	return r, err
}

// An Origin says which log entry a row came from.
type Origin struct {
	Log    string
	Index  uint64
	Micros int64
}

// Add adds a row for a mutation. After an error, the rows must be discarded.
func (r *Rows) Add(at *Origin, m *span.Mutation) error {
	if m.Op() > span.OpTruncate {
		return fmt.Errorf("%v is not known", m.Op())
	}
	row := r.AddRow()
	setText(r.log, row, at.Log)
	setText(r.table, row, m.Table())
	setText(r.op, row, m.Op().String())
	if r.index != nil {
		r.index.U64[row] = at.Index
	}
	if r.ordinal != nil {
		r.ordinal.U32[row] = uint32(m.Ordinal())
	}
	if r.time != nil {
		r.time.U64[row] = uint64(at.Micros)
	}
	if key := m.Key(); key != nil && r.key != nil {
		setBytes(r.key, row, key)
		if !utf8.Valid(key) {
			return ErrKey
		}
	}
	if HasRecord(m) {
		return r.decoder.Decode(m.Value(), row)
	}
	for _, v := range r.own {
		v.State[row] = column.Null
	}
	return nil
}

// setText shares the previous row's bytes if the text is the same.
func setText(v *column.Vector, row int, text string) {
	switch {
	case v == nil:
	case row > 0 && string(v.Bytes(row-1)) == text:
		v.U64[row] = v.U64[row-1]
	default:
		v.SetBytes(row, []byte(text))
	}
}

// A textDecoder stores the whole value in one string column.
type textDecoder struct{ into *column.Vector }

func (d textDecoder) Decode(value []byte, row int) error {
	if !utf8.Valid(value) {
		return problem.Errorf("it has no schema, and its value is not UTF-8 text").
			Fix("For protobuf, register the table: logplayer table create")
	}
	setBytes(d.into, row, value)
	return nil
}

// AppendKey appends the key that the log gives a row with these key columns. It fails if one of them is null.
func AppendKey(b []byte, key []*column.Vector, row int) ([]byte, error) {
	return appendKey(b, key, row)
}
