package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/column"
	"github.com/logplayer/logplayer/internal/wire"
)

var errNotText = errors.New("the string is not UTF-8")

// A protoDecoder goes over a message's bytes once, and allocates only to rescue.
type protoDecoder struct {
	rescuer
	known   known
	root    *message
	outline *outline
	record  []byte // a copy, with padding
	numbers [packedPiece]uint64
}

func newProtoDecoder(descriptor protoreflect.MessageDescriptor, known known, r rescuer) (Decoder, error) {
	d := &protoDecoder{rescuer: r, known: known}
	var err error
	if d.root, err = d.plan(descriptor, known[nil]); err == nil {
		d.outline = d.root.outline()
	}
	return d, err
}

func (d *protoDecoder) Decode(value []byte, row int) error {
	d.record = padded(d.record, value)
	return d.finish(row, d.message(d.root, 0, len(value), row))
}

// anyField decodes the field at an offset, whatever its form, and returns where it ends.
func (d *protoDecoder) anyField(m *message, start, end, slot int) (at int, stray bool, err error) {
	b := d.record
	tag, at := varint(b, start)
	// The field's value is n, or else the bytes from data on.
	n, data := binary.LittleEndian.Uint64(b[at:]), 0
	switch protowire.Type(tag & 7) {
	case protowire.VarintType:
		n, at = varint(b, at)
	case protowire.Fixed64Type:
		at += 8
	case protowire.Fixed32Type:
		at += 4
	case protowire.BytesType:
		n, data = varint(b, at)
		at = data + int(min(n, uint64(len(b))))
	default:
		_, _, size := protowire.ConsumeField(b[start:end])
		at = start + int(min(uint(size), uint(len(b))))
	}
	if at > end || tag < 1<<3 || tag>>3 > uint64(protowire.MaxValidNumber) {
		return 0, false, wire.ErrMalformed
	}
	if f := m.field(protowire.Number(tag >> 3)); f != nil && f.tag == tag {
		stray, err = d.field(f, n, data, at, slot)
	} else {
		stray, err = d.unexpected(m, f, tag, b[data:at], slot)
	}
	return at, stray, err
}

func (d *protoDecoder) conclude(m *message, strays []byte, slot int) error {
	if f := m.value; f != nil && f.vector.State[slot] == column.Unset {
		if _, err := d.field(f, 0, 0, 0, slot); err != nil {
			return err
		}
	}
	if err := d.rescueFields(m.descriptor, strays); err != nil {
		return err
	}
	return checkRequired(m.required, slot)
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

// field stores one occurrence of any field, or says that it must be rescued.
func (d *protoDecoder) field(f *field, n uint64, data, end, slot int) (stray bool, err error) {
	f.clearRivals(slot)
	v, into, before, ok := f.vector, slot, len(d.rescued), true
	if f.list != nil {
		into, ok = f.list.AddItem(slot)
	}
	switch {
	case !ok:
		err = column.ErrRowTooLarge
	case f.op == opMessage:
		if v != nil { // a map's entry has none
			if v.State[into] = column.Set; v.Kind == column.Boolean && f.message.dense == nil {
				v.U32[into] = 1
			}
		}
		err = d.message(f.message, data, end, into)
	case f.convert != nil:
		if err = f.convert(into, n, d.record[data:end]); err != nil && d.spares(v) {
			v.Clear(into, column.Null)
			return true, nil
		}
	case f.op < opBytes:
		f.storeNumber(into, n)
	case f.op == opString && !isText(d.record, data, end):
		err = errNotText
	default:
		v.SetBytes(into, d.record[data:end])
	}
	if f.explicit {
		v.State[slot] = column.Set
	}
	if err != nil || len(d.rescued) > before {
		return false, d.locate(f, slot, before, err)
	}
	return false, nil
}

func (f *field) clearRivals(slot int) {
	for _, rival := range f.rivals {
		if rival.State[slot] != column.Unset {
			rival.Clear(slot, column.Unset)
		}
	}
}

// locate puts a field's name on its error, and on what was rescued from it.
func (d *protoDecoder) locate(f *field, slot, rescued int, err error) error {
	names := []string{f.name}
	if f.list != nil {
		_, n := f.list.Items(slot)
		names = []string{strconv.Itoa(n - 1), f.name}
	}
	for _, name := range names {
		if d.within(name, rescued); err != nil {
			err = inField(name, err)
		}
	}
	return err
}

// unexpected deals with a tag that is not the field's own: a packed list, or a field with no column.
func (d *protoDecoder) unexpected(m *message, f *field, tag uint64, data []byte, slot int) (stray bool, err error) {
	switch {
	case f != nil && f.list != nil && protowire.Type(tag&7) == protowire.BytesType:
		return d.packed(f, data, slot)
	case d.into == nil && (f == nil || f.name == ""):
		return false, fmt.Errorf("it has a field number %d, which message %s has not", tag>>3, m.descriptor.FullName())
	case d.into == nil:
		return false, inField(f.name, errors.New("it is not encoded as its type is. Is the record of another message?"))
	case f != nil && f.op == opStray:
		f.clearRivals(slot)
	}
	return true, nil
}

// packedPiece bounds the numbers that are in memory beside their column.
const packedPiece = 256

func (d *protoDecoder) packed(f *field, data []byte, slot int) (stray bool, err error) {
	for len(data) > 0 && err == nil {
		numbers, size := unpack(d.numbers[:], protowire.Type(f.tag&7), data)
		if size > len(data) {
			return false, wire.ErrMalformed
		}
		if data = data[size:]; f.convert == nil {
			err = f.storeNumbers(slot, numbers)
			continue
		}
		for i, misfit := 0, false; i < len(numbers) && err == nil; i, stray = i+1, stray || misfit {
			misfit, err = d.field(f, numbers[i], 0, 0, slot)
		}
	}
	return stray, err
}

// unpack reads as many numbers as it has room for. Their size is past the data's if those are malformed.
func unpack(room []uint64, kind protowire.Type, data []byte) (numbers []uint64, size int) {
	padded, count := data[:len(data)+padding], 0
	for ; size < len(data) && count < len(room); count++ {
		switch n := binary.LittleEndian.Uint64(padded[size:]); {
		case kind == protowire.Fixed64Type:
			room[count], size = n, size+8
		case kind == protowire.Fixed32Type:
			room[count], size = n, size+4
		case n&continued != continued:
			room[count], size = squeeze(n), size+varintSize(n)
		default:
			room[count], size = varint(padded, size)
		}
	}
	return room[:count], size
}

func (f *field) storeNumbers(slot int, numbers []uint64) error {
	first, ok := f.list.AddItems(slot, len(numbers))
	switch {
	case !ok:
		return inField(f.name, column.ErrRowTooLarge)
	case f.op == opCopy64:
		copy(f.vector.U64[first:], numbers)
	case f.op == opCopy32:
		for i, n := range numbers {
			f.vector.U32[first+i] = uint32(n)
		}
	default:
		for i, n := range numbers {
			f.storeNumber(first+i, n)
		}
	}
	return nil
}
