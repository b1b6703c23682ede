package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/row/column"
)

var errNotText = errors.New("the string is not UTF-8")

// A protoDecoder reads a message's bytes in one pass, and allocates only when it rescues a field.
type protoDecoder struct {
	rescuer
	known          formatVectors
	root           *message
	record         []byte // a copy, with padding
	unmappedFields []byte // fields that fit no column, of the messages that are being decoded
	numbers        [packedBatch]uint64

	// unitMissing names the first field that is read as days or microseconds although its column does not say so.
	unitMissing error
}

func newProtoDecoder(descriptor protoreflect.MessageDescriptor, known formatVectors, r rescuer) (Decoder, error) {
	d := &protoDecoder{rescuer: r, known: known}
	var err error
	d.root, err = d.plan(descriptor, known[nil])
	return d, err
}

func (d *protoDecoder) Decode(value []byte, row int) error {
	d.record, d.unmappedFields = padded(d.record, value), d.unmappedFields[:0]
	return d.finish(row, d.message(d.root, 0, len(value), row))
}

// anyField is the slow path. It decodes a field of any kind at an offset, and returns where the field ends.
func (d *protoDecoder) anyField(m *message, start, end, slot int) (at int, err error) {
	b, unmapped := d.record, false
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
		return 0, wire.ErrMalformed
	}
	if f := m.field(protowire.Number(tag >> 3)); f != nil && f.tag == tag {
		unmapped, err = d.field(f, n, data, at, slot)
	} else {
		unmapped, err = d.unexpectedTag(m, f, tag, b[data:at], slot)
	}
	if unmapped {
		d.unmappedFields = append(d.unmappedFields, b[start:at]...)
	}
	return at, err
}

func (d *protoDecoder) finishMessage(m *message, unmappedFields, slot int) error {
	if f := m.value; f != nil && f.vector.State[slot] == column.Unset {
		if _, err := d.field(f, 0, 0, 0, slot); err != nil {
			return err
		}
	}
	if err := d.rescueFields(m.descriptor, d.unmappedFields[unmappedFields:]); err != nil {
		return err
	}
	d.unmappedFields = d.unmappedFields[:unmappedFields]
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

// field stores one occurrence of a field, or reports that it is unmapped and must be rescued.
func (d *protoDecoder) field(f *field, n uint64, data, end, slot int) (unmapped bool, err error) {
	f.clearOneof(slot)
	v, before := f.vector, len(d.rescued)
	into, ok := slot, true
	if f.list != nil {
		into, ok = f.list.AddItem(slot)
	}
	switch {
	case !ok:
		err = column.ErrRowTooLarge
	case f.op == opMessage:
		if v != nil { // a map's entry has no vector of its own
			v.State[into] = column.Set
			if v.Kind == column.Boolean && f.message.dense == nil {
				v.U32[into] = 1
			}
		}
		err = d.message(f.message, data, end, into)
	case f.convert != nil:
		err = f.convert(into, n, d.record[data:end])
		if err != nil && d.canRescue(v) && !errors.Is(err, errInPieces) {
			v.Clear(into, column.Null)
			return true, nil
		}
	case f.op < opBytes:
		f.storeNumber(into, n)
	case f.op == opString && !validUTF8(d.record, data, end):
		err = errNotText
	default:
		v.SetBytes(into, d.record[data:end])
	}
	if f.explicit {
		v.State[slot] = column.Set
	}
	if err != nil || len(d.rescued) > before {
		return false, d.addPath(f, slot, before, err)
	}
	return false, nil
}

func (f *field) clearOneof(slot int) {
	for _, other := range f.oneofOthers {
		if other.State[slot] != column.Unset {
			other.Clear(slot, column.Unset)
		}
	}
}

// addPath adds a field's name to the path of its error, and to the paths of the values rescued from it.
func (d *protoDecoder) addPath(f *field, slot, rescued int, err error) error {
	names := []string{f.name}
	if f.list != nil {
		_, n := f.list.Items(slot)
		names = []string{strconv.Itoa(n - 1), f.name}
	}
	for _, name := range names {
		d.prefixPaths(name, rescued)
		if err != nil {
			err = inField(name, err)
		}
	}
	return err
}

// unexpectedTag handles a tag that the plan does not have: either a packed list, or a field with no column.
func (d *protoDecoder) unexpectedTag(m *message, f *field, tag uint64, data []byte, slot int) (unmapped bool, err error) {
	switch {
	case f != nil && f.list != nil && protowire.Type(tag&7) == protowire.BytesType:
		return d.packed(f, data, slot)
	case d.into == nil && (f == nil || f.name == ""):
		return false, fmt.Errorf("it has a field number %d, which message %s has not", tag>>3, m.descriptor.FullName())
	case d.into == nil:
		return false, inField(f.name, problem.Errorf("it is not encoded as its type is").Fix("Is the record of another message?"))
	case f != nil && f.op == opUnmapped:
		f.clearOneof(slot)
	}
	return true, nil
}
