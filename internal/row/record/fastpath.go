package record

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/row/column"
)

// A fastField is the plan for a field of one of the most common kinds. It is small, so that many fit in the
// processor's cache.
type fastField struct {
	vector   *column.Vector
	tag      uint32 // 0 if the field has no fast path
	kind     fastKind
	explicit bool
}

type fastKind uint8

const (
	notFast fastKind = iota
	fixed64
	fixed32
	varint64
	varint32
	text
	timestamp
	nested // a struct, or an item that is one, or a map's entry
)

var fastKinds = map[[2]uint8]fastKind{
	{uint8(protowire.Fixed64Type), uint8(opCopy64)}: fixed64, {uint8(protowire.VarintType), uint8(opCopy64)}: varint64,
	{uint8(protowire.Fixed32Type), uint8(opCopy32)}: fixed32, {uint8(protowire.VarintType), uint8(opCopy32)}: varint32,
	{uint8(protowire.BytesType), uint8(opString)}: text, {uint8(protowire.BytesType), uint8(opTimestamp)}: timestamp,
}

func (f *field) fastField() fastField {
	kind := fastKinds[[2]uint8{uint8(f.tag & 7), uint8(f.op)}]
	switch {
	case f.oneofOthers != nil:
	case f.op == opMessage && (f.vector == nil || f.vector.Kind == column.Struct):
		return fastField{f.vector, uint32(f.tag), nested, false}
	case kind != notFast && f.list == nil:
		return fastField{f.vector, uint32(f.tag), kind, f.explicit}
	}
	return fastField{}
}

// message decodes the fields between two offsets. Most of the decoding time is spent here, so common fields are
// handled inline and the others fall back to anyField.
func (d *protoDecoder) message(m *message, at, end, slot int) error {
	b, fastFields := d.record, m.fastFields
	unmappedFields := len(d.unmappedFields)
	for at < end {
		w := window(b, at)
		tag, size, n := shortTag(w)
		if int(tag>>3) < len(fastFields) && fastFields[tag>>3].tag == tag {
			s, next := &fastFields[tag>>3], at
			switch v := s.vector; s.kind {
			case fixed64:
				v.U64[slot], next = n, at+size+8
			case fixed32:
				v.U32[slot], next = uint32(n), at+size+4
			case varint64:
				if n&continuationBits != continuationBits {
					v.U64[slot], next = decodeVarint(n), at+size+varintSize(n)
				}
			case varint32:
				if n&continuationBits != continuationBits {
					v.U32[slot], next = uint32(decodeVarint(n)), at+size+varintSize(n)
				}
			case text:
				short, length := (*[shortBytes]byte)(w[size&3+1:]), int(n&0xff)
				if length <= len(short) && isASCII(short, length) && v.SetShort(slot, short, length) {
					next = at + size + 1 + length
				} else if data := at + size + 1; length < 0x80 && data+length <= end && validUTF8(b, data, data+length) {
					v.SetBytes(slot, b[data:data+length])
					next = data + length
				}
			case timestamp:
				data, length := at+size+1, int(n&0xff)
				if length < 0x80 && data+length <= end && v.U64[slot] == 0 {
					if micros, ok := canonicalTimestamp(b, data, data+length); ok {
						v.U64[slot], v.State[slot] = micros, column.Set
						next = data + length
					}
				}
			case nested:
				data, length := at+size+1, int(n&0xff)
				if length < 0x80 && data+length <= end {
					if err := d.nested(&m.dense[tag>>3], data, data+length, slot); err != nil {
						return err
					}
					next = data + length
				}
			}
			if next != at {
				at = next
				if s.explicit {
					s.vector.State[slot] = column.Set
				}
				continue
			}
		}
		var err error
		at, err = d.anyField(m, at, end, slot)
		if err != nil {
			return err
		}
	}
	if at > end {
		return wire.ErrMalformed
	} else if len(d.unmappedFields) == unmappedFields && m.required == nil && m.value == nil {
		return nil
	}
	return d.finishMessage(m, unmappedFields, slot)
}

func (d *protoDecoder) nested(f *field, at, end, slot int) (err error) {
	before := len(d.rescued)
	into, ok := slot, true
	if f.list != nil {
		into, ok = f.list.AddItem(slot)
	}
	if !ok {
		return inField(f.name, column.ErrRowTooLarge)
	} else if f.vector != nil {
		f.vector.State[into] = column.Set
	}
	err = d.message(f.message, at, end, into)
	if err != nil || len(d.rescued) > before {
		return d.addPath(f, slot, before, err)
	}
	return nil
}
