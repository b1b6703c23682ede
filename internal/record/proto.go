package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/column"
	"github.com/logplayer/logplayer/internal/wire"
)

var errNotText = errors.New("the string is not UTF-8")

// A protoDecoder goes over a message's bytes once, and allocates only to rescue.
type protoDecoder struct {
	rescuer
	root *message
}

func newProtoDecoder(descriptor protoreflect.MessageDescriptor, vectors []*column.Vector, r rescuer) (Decoder, error) {
	d := &protoDecoder{rescuer: r}
	var err error
	d.root, err = d.plan(descriptor, vectors)
	return d, err
}

func (d *protoDecoder) Decode(value []byte, row int) error {
	return d.finish(row, d.message(d.root, value, row))
}

func (d *protoDecoder) message(m *message, b []byte, slot int) error {
	var strays []byte
	for b = plain(m, b, slot); len(b) > 0; b = plain(m, b, slot) {
		number, kind, n := protowire.ConsumeTag(b)
		if n < 0 || number > protowire.MaxValidNumber {
			return wire.ErrMalformed
		}
		value, data, size := consume(number, kind, b[n:])
		if size < 0 {
			return wire.ErrMalformed
		}
		stray, err := d.field(m, number, kind, slot, value, data)
		if err != nil {
			return err
		} else if stray {
			strays = append(strays, b[:n+size]...)
		}
		b = b[n+size:]
	}
	if strays != nil {
		if err := d.rescueFields(m.descriptor, strays); err != nil {
			return err
		}
	}
	return checkRequired(m.required, slot)
}

// plain stores fields for as long as they are scalars that need no conversion and lie clear of the
// end, and returns the rest. It is where the time goes, so it calls next to nothing.
func plain(m *message, b []byte, slot int) []byte {
	for len(b) > 10 {
		tag, at := uint64(b[0]), 1
		if tag >= 0x80 {
			tag, at = tag&0x7f|uint64(b[1])<<7, 2 // one of three bytes is past all dense fields
		}
		if tag>>3 >= uint64(len(m.dense)) || m.dense[tag>>3].tag != tag || tag == 0 {
			return b
		}
		f, n := &m.dense[tag>>3], binary.LittleEndian.Uint64(b[at:])
		switch f.wire {
		case protowire.Fixed64Type:
			at += 8
		case protowire.Fixed32Type:
			at += 4
		default:
			size := bits.TrailingZeros64(^n&continued)/8 + 1
			if n = squeeze(n, size); size > 8 {
				if n, size = protowire.ConsumeVarint(b[at:]); size < 0 {
					return b
				}
			}
			at += size
		}
		v := f.vector
		switch f.op {
		case opCopy32:
			v.U32[slot] = uint32(n)
		case opCopy64:
			v.U64[slot] = n
		case opBytes, opString:
			if n > uint64(len(b)-at) || f.op == opString && !utf8.Valid(b[at:at+int(n)]) {
				return b
			}
			v.Bytes[slot], at = b[at:at+int(n)], at+int(n)
		default:
			f.storeNumber(slot, n)
		}
		if b = b[at:]; f.explicit {
			v.State[slot] = column.Set
		}
	}
	return b
}

const continued = 0x8080808080808080

// squeeze decodes a varint that takes some of eight bytes, with no branch on its length.
func squeeze(n uint64, size int) uint64 {
	n &= ^uint64(continued) >> (uint(64-8*size) & 63)
	n = n&0x007f007f007f007f | n&0x7f007f007f007f00>>1
	n = n&0x00003fff00003fff | n&0x3fff00003fff0000>>2
	return n&0x000000000fffffff | n&0x0fffffff00000000>>4
}

func (f *field) storeNumber(slot int, n uint64) {
	switch v := f.vector; f.op {
	case opCopy32:
		v.U32[slot] = uint32(n)
	case opCopy64:
		v.U64[slot] = n
	case opSigned:
		v.U64[slot] = uint64(int32(n))
	case opUnsigned:
		v.U64[slot] = uint64(uint32(n))
	case opZigzag32:
		v.U32[slot] = uint32(n)>>1 ^ -(uint32(n) & 1)
	case opZigzag64:
		v.U64[slot] = n>>1 ^ -(n & 1)
	case opBool:
		v.U32[slot] = uint32(min(n, 1))
	}
}

// consume reads the value after a tag. Its size is negative if it is malformed.
func consume(number protowire.Number, kind protowire.Type, b []byte) (value uint64, data []byte, size int) {
	switch kind {
	case protowire.VarintType:
		value, size = protowire.ConsumeVarint(b)
	case protowire.Fixed64Type:
		value, size = protowire.ConsumeFixed64(b)
	case protowire.Fixed32Type:
		short, size := protowire.ConsumeFixed32(b)
		return uint64(short), nil, size
	case protowire.BytesType:
		data, size = protowire.ConsumeBytes(b)
	default:
		size = protowire.ConsumeFieldValue(number, kind, b)
	}
	return value, data, size
}

// field stores one occurrence of any field, or says that it must be rescued.
func (d *protoDecoder) field(m *message, number protowire.Number, kind protowire.Type, slot int, value uint64, data []byte) (stray bool, err error) {
	f := m.field(number)
	if f == nil || f.op == opStray || kind != f.wire && (f.op != opList || kind != f.item.wire) {
		return d.unplanned(m, f, number, slot)
	}
	for _, rival := range f.rivals {
		if rival.State[slot] != column.Unset {
			rival.Clear(slot, column.Unset)
		}
	}
	before := len(d.rescued)
	switch f.op {
	case opList:
		stray, err = d.list(f, kind, slot, value, data)
	case opMap:
		err = d.entry(f, slot, data)
	default:
		stray, err = d.value(f, slot, value, data)
	}
	if err != nil {
		return false, inField(f.name, err)
	}
	d.within(f.name, before)
	return stray, nil
}

func (d *protoDecoder) unplanned(m *message, f *field, number protowire.Number, slot int) (stray bool, err error) {
	switch {
	case d.into == nil && (f == nil || f.name == ""):
		return false, fmt.Errorf("it has a field number %d, which message %s has not", number, m.descriptor.FullName())
	case d.into == nil:
		return false, inField(f.name, errors.New("it is not encoded as its type is. Is the record of another message?"))
	case f != nil && f.op == opStray:
		for _, rival := range f.rivals {
			rival.Clear(slot, column.Unset)
		}
	}
	return true, nil
}

func (d *protoDecoder) value(f *field, slot int, n uint64, data []byte) (stray bool, err error) {
	v := f.vector
	switch f.op {
	case opConvert:
		if err = f.convert(slot, n, data); err != nil && d.spares(v) {
			v.Clear(slot, column.Null)
			return true, nil
		}
		return false, err
	case opMessage:
		if v.State[slot] = column.Set; v.Kind == column.Boolean && f.message.dense == nil {
			v.U32[slot] = 1
		}
		return false, d.message(f.message, data, slot)
	case opString, opBytes:
		if f.op == opString && !utf8.Valid(data) {
			return false, errNotText
		}
		v.Bytes[slot] = data
	default:
		f.storeNumber(slot, n)
	}
	if f.explicit {
		v.State[slot] = column.Set
	}
	return false, nil
}

func (d *protoDecoder) list(f *field, kind protowire.Type, slot int, n uint64, data []byte) (stray bool, err error) {
	if kind == f.item.wire {
		return d.item(f, slot, n, data)
	}
	for len(data) > 0 { // packed
		n, _, size := consume(0, f.item.wire, data)
		if size < 0 {
			return false, wire.ErrMalformed
		}
		misfit, err := d.item(f, slot, n, nil)
		if data, stray = data[size:], stray || misfit; err != nil {
			return false, err
		}
	}
	return stray, nil
}

func (d *protoDecoder) item(f *field, slot int, n uint64, data []byte) (stray bool, err error) {
	item, err := f.vector.AddItems(slot, 1)
	if err != nil {
		return false, err
	}
	before := len(d.rescued)
	if stray, err = d.value(f.item, item, n, data); err != nil || len(d.rescued) > before {
		err = d.inLatestItem(f.vector, slot, before, err)
	}
	return stray, err
}

func (d *protoDecoder) entry(f *field, slot int, data []byte) error {
	item, err := f.vector.AddItems(slot, 1)
	if err != nil {
		return err
	}
	before := len(d.rescued)
	if err = d.message(f.message, data, item); err == nil && f.item != nil && f.item.vector.State[item] == column.Unset {
		_, err = d.value(f.item, item, 0, nil) // an entry with no value has the empty message
	}
	if err != nil || len(d.rescued) > before {
		err = d.inLatestItem(f.vector, slot, before, err)
	}
	return err
}

func (d *protoDecoder) inLatestItem(v *column.Vector, slot, rescued int, err error) error {
	_, n := v.Items(slot)
	if d.within(strconv.Itoa(n-1), rescued); err != nil {
		return inField(strconv.Itoa(n-1), err)
	}
	return nil
}
