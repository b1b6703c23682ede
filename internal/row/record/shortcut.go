package record

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/row/column"
)

// A shortcut is the plan for a field of the commonest forms, small enough for many to stay in the cache.
type shortcut struct {
	vector   *column.Vector
	tag      uint32 // 0 if the field has no shortcut
	form     form
	explicit bool
}

type form uint8

const (
	noForm form = iota
	fixed64
	fixed32
	varint64
	varint32
	text
	timestamp
	nested // a struct, or an item that is one, or a map's entry
)

var forms = map[[2]uint8]form{
	{uint8(protowire.Fixed64Type), uint8(opCopy64)}: fixed64, {uint8(protowire.VarintType), uint8(opCopy64)}: varint64,
	{uint8(protowire.Fixed32Type), uint8(opCopy32)}: fixed32, {uint8(protowire.VarintType), uint8(opCopy32)}: varint32,
	{uint8(protowire.BytesType), uint8(opString)}: text, {uint8(protowire.BytesType), uint8(opTimestamp)}: timestamp,
}

func (f *field) shortcut() shortcut {
	switch form := forms[[2]uint8{uint8(f.tag & 7), uint8(f.op)}]; {
	case f.rivals != nil:
	case f.op == opMessage && (f.vector == nil || f.vector.Kind == column.Struct):
		return shortcut{f.vector, uint32(f.tag), nested, false}
	case form != noForm && f.list == nil:
		return shortcut{f.vector, uint32(f.tag), form, f.explicit}
	}
	return shortcut{}
}

// message decodes the fields between two offsets. Most of a record's time goes here.
func (d *protoDecoder) message(m *message, at, end, slot int) error {
	b, shortcuts := d.record, m.shortcuts
	strays := len(d.strays)
	for at < end {
		w := window(b, at)
		if tag, size, n := shortTag(w); int(tag>>3) < len(shortcuts) && shortcuts[tag>>3].tag == tag {
			s, next := &shortcuts[tag>>3], at
			switch v := s.vector; s.form {
			case fixed64:
				v.U64[slot], next = n, at+size+8
			case fixed32:
				v.U32[slot], next = uint32(n), at+size+4
			case varint64:
				if n&continued != continued {
					v.U64[slot], next = squeeze(n), at+size+varintSize(n)
				}
			case varint32:
				if n&continued != continued {
					v.U32[slot], next = uint32(squeeze(n)), at+size+varintSize(n)
				}
			case text:
				short, length := (*[shortBytes]byte)(w[size&3+1:]), int(n&0xff)
				if length <= len(short) && isASCII(short, length) && v.SetShort(slot, short, length) {
					next = at + size + 1 + length
				}
			case timestamp:
				if data, length := at+size+1, int(n&0xff); length < 0x80 && data+length <= end && v.U64[slot] == 0 {
					if micros, ok := usualTimestamp(b, data, data+length); ok {
						v.U64[slot], v.State[slot], next = micros, column.Set, data+length
					}
				}
			case nested:
				if data, length := at+size+1, int(n&0xff); length < 0x80 && data+length <= end {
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
	} else if len(d.strays) == strays && m.required == nil && m.value == nil {
		return nil
	}
	return d.conclude(m, strays, slot)
}

func (d *protoDecoder) nested(f *field, at, end, slot int) (err error) {
	into, before, ok := slot, len(d.rescued), true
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
		return d.locate(f, slot, before, err)
	}
	return nil
}
