package record

import (
	"errors"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/row/column"
)

// A converter stores a field's number or bytes in a column of another type.
type converter func(slot int, number uint64, data []byte) error

type pairing struct {
	from protoreflect.Kind
	to   column.Kind
}

var directOps = map[pairing]op{
	{protoreflect.BoolKind, column.Boolean}: opBool,
	{protoreflect.FloatKind, column.Float}:  opCopy32, {protoreflect.DoubleKind, column.Double}: opCopy64,
	{protoreflect.StringKind, column.String}: opString, {protoreflect.BytesKind, column.Binary}: opBytes,

	{protoreflect.Int32Kind, column.Integer}: opCopy32, {protoreflect.Sfixed32Kind, column.Integer}: opCopy32,
	{protoreflect.EnumKind, column.Integer}: opCopy32, {protoreflect.Sint32Kind, column.Integer}: opZigzag32,

	{protoreflect.Int64Kind, column.Long}: opCopy64, {protoreflect.Sfixed64Kind, column.Long}: opCopy64,
	{protoreflect.Int32Kind, column.Long}: opSigned, {protoreflect.Sfixed32Kind, column.Long}: opSigned,
	{protoreflect.Uint32Kind, column.Long}: opUnsigned, {protoreflect.Fixed32Kind, column.Long}: opUnsigned,
	{protoreflect.Sint64Kind, column.Long}: opZigzag64,
}

// planScalar returns opUnmapped if the field cannot go into the column.
func (d *protoDecoder) planScalar(fd protoreflect.FieldDescriptor, v *column.Vector) (op, converter) {
	if v.JSON { // a string need not be JSON
		return opUnmapped, nil
	}
	if direct, ok := directOps[pairing{fd.Kind(), v.Kind}]; ok {
		return direct, nil
	}
	switch integer := integerOf(fd.Kind()); {
	case fd.Kind() == protoreflect.EnumKind && v.Kind == column.String:
		return opConvertAll, d.enumNames(fd.Enum(), v)
	case scalarTypes[fd.Kind()].Kind == column.Decimal:
		return d.fromUnsigned(v, fd.ContainingMessage().IsMapEntry() && fd.Number() == 1)
	case integer != nil && holdsInteger(v.Kind):
		return opConvert, func(slot int, n uint64, _ []byte) error { return v.SetCount(slot, integer(n)) }
	case fd.Kind() == protoreflect.FloatKind && v.Kind == column.Double:
		return opConvertAll, func(slot int, n uint64, _ []byte) error {
			v.U64[slot], v.State[slot] = math.Float64bits(float64(math.Float32frombits(uint32(n)))), column.Set
			return nil
		}
	case fd.Kind() == protoreflect.StringKind && v.Kind == column.Decimal:
		v.Default = make([]byte, 16) // a field that proto3 leaves out is 0, like any other number
		return opConvert, func(slot int, _ uint64, text []byte) error { return v.SetText(slot, text) }
	}
	return opUnmapped, nil
}

func holdsInteger(k column.Kind) bool {
	return column.Byte <= k && k <= column.Long || k.IsTime()
}

func integerOf(kind protoreflect.Kind) func(uint64) int64 {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		return func(n uint64) int64 { return int64(int32(n)) }
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return func(n uint64) int64 { return int64(uint32(n)) }
	case protoreflect.Sint32Kind:
		return func(n uint64) int64 { return protowire.DecodeZigZag(n & math.MaxUint32) }
	case protoreflect.Sint64Kind:
		return protowire.DecodeZigZag
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return func(n uint64) int64 { return int64(n) }
	}
	return nil
}

func (d *protoDecoder) fromUnsigned(v *column.Vector, isKey bool) (op, converter) {
	switch {
	case v.Kind == column.Decimal && v.Scale == 0 && v.Precision >= unsigned64.Precision:
		v.Default = make([]byte, 16)
		return opConvertAll, func(slot int, n uint64, _ []byte) error {
			v.SetDecimal(slot, 0, n)
			return nil
		}
	case v.Kind == column.String && isKey:
		v.Default = []byte("0")
		return opConvertAll, func(slot int, n uint64, _ []byte) error {
			d.setDigits(v, slot, strconv.AppendUint(d.buffer[:0], n, 10))
			return nil
		}
	case holdsInteger(v.Kind):
		return opConvert, func(slot int, n uint64, _ []byte) error {
			if n > math.MaxInt64 {
				return v.OutOfRange()
			}
			return v.SetCount(slot, int64(n))
		}
	}
	return opUnmapped, nil
}

func (d *protoDecoder) setDigits(v *column.Vector, slot int, digits []byte) {
	setBytes(v, slot, digits)
	d.buffer = digits
}

// enumNames stores an enum's value as its name, or as its digits if it has no name.
func (d *protoDecoder) enumNames(enum protoreflect.EnumDescriptor, v *column.Vector) converter {
	names := map[int32][]byte{}
	for i := enum.Values().Len() - 1; i >= 0; i-- { // backward, so that the first alias wins and the first value is the default
		value := enum.Values().Get(i)
		v.Default = []byte(value.Name())
		names[int32(value.Number())] = v.Default
	}
	var first [64][]byte // most values are small, and a map is slow
	for n := range first {
		first[n] = names[int32(n)]
	}
	return func(slot int, n uint64, _ []byte) error {
		if n < uint64(len(first)) && first[n] != nil {
			setBytes(v, slot, first[n])
		} else if name, ok := names[int32(n)]; ok {
			setBytes(v, slot, name)
		} else {
			d.setDigits(v, slot, strconv.AppendInt(d.buffer[:0], int64(int32(n)), 10))
		}
		return nil
	}
}

const (
	tagSeconds = 1<<3 | wire.Varint
	tagNanos   = 2<<3 | wire.Varint
)

// canonicalTimestamp reads a Timestamp from padded bytes. It only succeeds for a time from 1970 to 9999 whose
// fields are in the usual order.
func canonicalTimestamp(b []byte, at, end int) (micros uint64, ok bool) {
	var seconds, nanos uint64
	if at < end && b[at] == byte(tagSeconds) {
		seconds, at = varint(b, at+1)
	}
	if at < end && b[at] == byte(tagNanos) {
		nanos, at = varint(b, at+1)
	}
	return seconds*1e6 + nanos/1e3, at == end && seconds <= column.MaxSeconds && nanos < 1e9
}

// setTimestamp merges with what the slot has, as protobuf does when a message occurs twice.
func setTimestamp(v *column.Vector, slot int, data []byte) error {
	micros := (int64(v.U64[slot])%1e6 + 1e6) % 1e6
	seconds, nanos := (int64(v.U64[slot])-micros)/1e6, int32(micros*1e3)
	r := wire.Read(data)
	for r.Next() {
		switch r.Tag {
		case tagSeconds:
			seconds = int64(r.Uint)
		case tagNanos:
			nanos = int32(r.Uint)
		default:
			return errors.New("it has a field that no timestamp has")
		}
	}
	switch {
	case r.Err() != nil:
		return r.Err()
	case seconds < column.MinSeconds || seconds > column.MaxSeconds:
		return v.OutOfRange()
	case nanos < 0 || nanos >= 1e9:
		return errors.New("its nanos are not from 0 to 999,999,999")
	}
	v.U64[slot], v.State[slot] = uint64(seconds*1e6+int64(nanos/1e3)), column.Set
	return nil
}
