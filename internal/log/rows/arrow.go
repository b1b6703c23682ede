package rows

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/logplayer/logplayer/internal/row/column"
)

// An encoder collects rows in Arrow's layout, with the types and names that Spark requires.
type encoder struct {
	schema  *arrow.Schema
	columns []*builder
	// text counts the bytes of strings. It needs its own limit, because a protobuf default takes no memory in a batch
	// but is repeated for every row here.
	text int
	// buffer has the latest chunk.
	buffer bytes.Buffer
}

const maxText = column.MaxRow + 64*chunkBytes

// A builder has the buffers of one field.
type builder struct {
	encoder       *encoder
	kind          column.Kind
	arrow         arrow.DataType
	len, nulls    int
	valid         []byte
	values        []byte
	offsets       []int32
	children      []*builder
	lastItemByKey map[mapKey]int
}

var primitives = map[column.Kind]arrow.DataType{
	column.Boolean: arrow.FixedWidthTypes.Boolean,
	column.Byte:    arrow.PrimitiveTypes.Int8, column.Short: arrow.PrimitiveTypes.Int16,
	column.Integer: arrow.PrimitiveTypes.Int32, column.Long: arrow.PrimitiveTypes.Int64,
	column.Float: arrow.PrimitiveTypes.Float32, column.Double: arrow.PrimitiveTypes.Float64,
	column.String: arrow.BinaryTypes.String, column.Binary: arrow.BinaryTypes.Binary,
	column.Date:         arrow.FixedWidthTypes.Date32,
	column.Timestamp:    &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"},
	column.TimestampNTZ: &arrow.TimestampType{Unit: arrow.Microsecond},
}

func newEncoder(fields []column.Field) *encoder {
	e := new(encoder)
	columns, described := e.buildersFor(fields)
	e.columns, e.schema = columns, arrow.NewSchema(described, nil)
	return e
}

func (e *encoder) buildersFor(fields []column.Field) (builders []*builder, described []arrow.Field) {
	for _, f := range fields {
		children, inner := e.buildersFor(f.Fields)
		b := &builder{encoder: e, kind: f.Kind, arrow: primitives[f.Kind], offsets: []int32{0}, children: children}
		switch f.Kind {
		case column.Decimal:
			b.arrow = &arrow.Decimal128Type{Precision: int32(f.Precision), Scale: int32(f.Scale)}
		case column.Struct:
			b.arrow = arrow.StructOf(inner...)
		case column.Array:
			b.arrow = arrow.ListOfField(inner[0])
		case column.Map:
			b.arrow, b.lastItemByKey = arrow.MapOf(inner[0].Type, inner[1].Type), map[mapKey]int{}
		}
		builders = append(builders, b)
		described = append(described, arrow.Field{Name: f.Name, Type: b.arrow, Nullable: true})
	}
	return builders, described
}

// add appends a range of rows. The first vectors must match the encoder's fields.
func (e *encoder) add(vectors []*column.Vector, from, to int) {
	for i, b := range e.columns {
		b.add(vectors[i], from, to)
	}
}

func appendBit(bits []byte, at int, set bool) []byte {
	if at%8 == 0 {
		bits = append(bits, 0)
	}
	if set {
		bits[at/8] |= 1 << (at % 8)
	}
	return bits
}

func (b *builder) add(v *column.Vector, from, to int) {
	for slot := from; slot < to; slot++ {
		valid := v.Valid(slot)
		b.valid = appendBit(b.valid, b.len+slot-from, valid)
		if !valid {
			b.nulls++
		}
	}
	switch b.kind {
	case column.Integer, column.Float, column.Date:
		b.values = append(b.values, arrow.GetBytes(v.U32[from:to])...)
	case column.Long, column.Double, column.Timestamp, column.TimestampNTZ:
		b.values = append(b.values, arrow.GetBytes(v.U64[from:to])...)
	case column.String, column.Binary:
		b.addBytes(v, from, to)
	case column.Struct:
		for i, child := range b.children {
			child.add(v.Children[i], from, to)
		}
	default:
		for slot := from; slot < to; slot++ {
			b.addSlot(v, slot, b.len+slot-from)
		}
	}
	b.len += to - from
}

func (b *builder) addBytes(v *column.Vector, from, to int) {
	values, offsets, text := b.values, b.offsets, b.encoder.text
	for slot := from; slot < to; slot++ {
		if v.Valid(slot) && text <= maxText {
			value := v.Bytes(slot)
			values = append(values, value...)
			text += len(value)
		}
		offsets = append(offsets, int32(len(values)))
	}
	b.values, b.offsets, b.encoder.text = values, offsets, text
}

func (b *builder) addSlot(v *column.Vector, slot, at int) {
	switch b.kind {
	case column.Boolean:
		b.values = appendBit(b.values, at, v.U32[slot] != 0)
	case column.Byte:
		b.values = append(b.values, byte(v.U32[slot]))
	case column.Short:
		b.values = binary.NativeEndian.AppendUint16(b.values, uint16(v.U32[slot]))
	case column.Decimal:
		var number [1]decimal128.Num
		if big := v.Bytes(slot); v.Valid(slot) {
			number[0] = decimal128.New(int64(binary.BigEndian.Uint64(big)), binary.BigEndian.Uint64(big[8:]))
		}
		b.values = append(b.values, arrow.GetBytes(number[:])...)
	default:
		first, n := v.Items(slot)
		if v.Valid(slot) && b.kind == column.Array {
			b.children[0].add(v.Children[0], first, first+n)
		} else if v.Valid(slot) {
			b.addPairs(v.Children[0], v.Children[1], first, first+n)
		}
		b.offsets = append(b.offsets, int32(b.children[0].len))
	}
}

type mapKey struct {
	number uint64
	text   string
}

func keyAt(keys *column.Vector, item int) mapKey {
	switch {
	case keys.Kind.HasBytes():
		return mapKey{text: string(keys.Bytes(item))}
	case keys.Kind.Width() == 4:
		return mapKey{number: uint64(keys.U32[item])}
	}
	return mapKey{number: keys.U64[item]}
}

// addPairs appends a map's entries. Of entries with equal keys, it keeps the last.
func (b *builder) addPairs(keys, values *column.Vector, from, to int) {
	for item := from; item < to; item++ {
		if keys.Valid(item) {
			b.lastItemByKey[keyAt(keys, item)] = item
		}
	}
	for item := from; item < to; item++ {
		if key := keyAt(keys, item); keys.Valid(item) && b.lastItemByKey[key] == item {
			delete(b.lastItemByKey, key)
			b.children[0].add(keys, item, item+1)
			b.children[1].add(values, item, item+1)
		}
	}
}

// take returns the field's data, which is valid until the next add, and empties the builder.
func (b *builder) take() arrow.ArrayData {
	var children []arrow.ArrayData
	for _, child := range b.children {
		children = append(children, child.take())
	}
	if pairs, ok := b.arrow.(*arrow.MapType); ok {
		children = []arrow.ArrayData{array.NewData(pairs.Elem(), children[0].Len(), []*memory.Buffer{nil}, children, 0, 0)}
	}
	buffers := []*memory.Buffer{memory.NewBufferBytes(b.valid)}
	if b.kind == column.String || b.kind == column.Binary || b.kind == column.Array || b.kind == column.Map {
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(b.offsets)))
	}
	if !b.kind.Nested() {
		buffers = append(buffers, memory.NewBufferBytes(b.values))
	}
	data := array.NewData(b.arrow, b.len, buffers, children, b.nulls, 0)
	b.len, b.nulls = 0, 0
	b.valid, b.values, b.offsets = b.valid[:0], b.values[:0], b.offsets[:1]
	return data
}

// encode returns the rows as an IPC stream, which is valid until the next call, and empties the encoder.
func (e *encoder) encode() ([]byte, error) {
	if e.text > maxText {
		return nil, column.ErrRowTooLarge
	}
	e.text = 0
	e.buffer.Reset()
	writer := ipc.NewWriter(&e.buffer, ipc.WithSchema(e.schema))
	var err error
	if rows := e.columns[0].len; rows > 0 {
		arrays := make([]arrow.Array, len(e.columns))
		for i, b := range e.columns {
			arrays[i] = array.MakeFromData(b.take())
		}
		err = writer.Write(array.NewRecordBatch(e.schema, arrays, int64(rows)))
	}
	err = errors.Join(err, writer.Close())
	return e.buffer.Bytes(), err
}
