package record

import (
	"encoding/binary"
	"errors"
	"fmt"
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
	known  known
	root   *message
	record []byte // a copy, with padding
}

func newProtoDecoder(descriptor protoreflect.MessageDescriptor, known known, r rescuer) (Decoder, error) {
	d := &protoDecoder{rescuer: r, known: known}
	var err error
	d.root, err = d.plan(descriptor, known[nil])
	return d, err
}

func (d *protoDecoder) Decode(value []byte, row int) error {
	d.record = append(append(d.record[:0], value...), make([]byte, padding)...)
	return d.finish(row, d.message(d.root, 0, len(value), row))
}

// message decodes the fields between two offsets.
func (d *protoDecoder) message(m *message, at, end, slot int) (err error) {
	b := d.record
	var strays []byte
	for at = plain(m.shortcuts, b, at, end, slot); at != end; at = plain(m.shortcuts, b, at, end, slot) {
		if at > end {
			return wire.ErrMalformed
		}
		start, tag := at, uint64(b[at])
		if at++; tag >= 0x80 {
			tag, at = varint(b, start)
		}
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
			if n, data = n&0xff, at+1; n >= 0x80 {
				n, data = varint(b, at)
			}
			at = data + int(min(n, uint64(len(b))))
		default:
			_, _, size := protowire.ConsumeField(b[start:end])
			at = start + int(min(uint(size), uint(len(b))))
		}
		if at > end || tag < 1<<3 || tag>>3 > uint64(protowire.MaxValidNumber) {
			return wire.ErrMalformed
		}

		f, stray := m.field(protowire.Number(tag>>3)), false
		if f != nil && f.tag == tag {
			stray, err = d.field(f, n, data, at, slot)
		} else {
			stray, err = d.unexpected(m, f, tag, b[data:at], slot)
		}
		switch {
		case err != nil:
			return err
		case stray:
			strays = append(strays, b[start:at]...)
		case f.explicit:
			f.vector.State[slot] = column.Set
		}
	}
	if strays == nil && m.required == nil && m.value == nil {
		return nil
	}
	return d.conclude(m, strays, slot)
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
	case f.op == opConvert:
		if err = f.convert(into, n, d.record[data:end]); err != nil && d.spares(v) {
			v.Clear(into, column.Null)
			return true, nil
		}
	case f.op < opBytes:
		f.storeNumber(into, n)
	case f.op == opString && !utf8.Valid(d.record[data:end]):
		err = errNotText
	default:
		v.SetBytes(into, d.record[data:end])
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

func (d *protoDecoder) packed(f *field, data []byte, slot int) (stray bool, err error) {
	padded := data[:len(data)+padding]
	for at, misfit := 0, false; at < len(data) && err == nil; stray = stray || misfit {
		n := binary.LittleEndian.Uint64(padded[at:])
		switch protowire.Type(f.tag & 7) {
		case protowire.Fixed64Type:
			at += 8
		case protowire.Fixed32Type:
			at += 4
		default:
			n, at = varint(padded, at)
		}
		if at > len(data) {
			return false, wire.ErrMalformed
		}
		if f.op == opConvert {
			misfit, err = d.field(f, n, 0, 0, slot)
		} else if item, ok := f.list.AddItem(slot); ok {
			f.storeNumber(item, n)
		} else {
			err = inField(f.name, column.ErrRowTooLarge)
		}
	}
	return stray, err
}
