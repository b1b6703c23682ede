// Package wire walks and writes protobuf fields in place. The delivery path uses it instead of
// generated types, which allocate for every mutation.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Tag is a field number and its wire type, as protobuf encodes them.
type Tag uint64

// The wire types, to be added to a field number shifted left by 3.
const (
	Varint  = Tag(protowire.VarintType)
	Fixed64 = Tag(protowire.Fixed64Type)
	Bytes   = Tag(protowire.BytesType)
)

// The fields that more than one package frames by hand.
const (
	SpanEntry     = 3<<3 | Bytes
	EntryIndex    = 1<<3 | Varint
	EntryTimeline = 2<<3 | Fixed64
	EntryTime     = 3<<3 | Fixed64
	// Mutation is the same field in an Entry and a Transaction, so its bytes move between them.
	Mutation = 4<<3 | Bytes
)

// Number returns the tag's field number.
func (t Tag) Number() uint64 { return uint64(t >> 3) }

// ErrMalformed means that bytes are not a protobuf message.
var ErrMalformed = errors.New("malformed protobuf")

// A Reader steps through the fields of one message. A step writes no pointer, so it costs the
// same while the garbage collector runs.
type Reader struct {
	message           []byte
	start, value, end int // of the current field: its tag, its bytes, and the field after it
	malformed         bool

	Tag  Tag
	Uint uint64 // the value of a numeric field
}

// Read returns a reader placed before the message's first field.
func Read(message []byte) Reader { return Reader{message: message} }

// Next moves to the next field. It returns false at the end and on malformed bytes.
func (r *Reader) Next() bool { return r.end < len(r.message) && r.next() }

// Short reads the head of the field at an offset, if it has the form of nearly every field in a
// span: a tag of one byte, and a varint of one or two. Otherwise the tag is 0.
func Short(b []byte, at int) (tag Tag, v, next int) {
	if at+1 < len(b) && b[at+1] < 0x80 {
		return Tag(b[at]), int(b[at+1]), at + 2
	}
	if at+2 < len(b) && b[at+2] < 0x80 {
		return Tag(b[at]), int(b[at+1]&0x7f) | int(b[at+2])<<7, at + 3
	}
	return 0, 0, at
}

func (r *Reader) next() bool {
	tag, v, end := Short(r.message, r.end)
	switch {
	case tag < 1<<3 || tag >= 0x80:
		return r.nextOfAnyForm()
	case tag&7 == Bytes && end+v <= len(r.message):
		r.value, end = end, end+v
	case tag&7 == Varint:
		r.Uint = uint64(v)
	default:
		return r.nextOfAnyForm()
	}
	r.Tag, r.start, r.end = tag, r.end, end
	return true
}

// Check reports whether bytes are a message.
func Check(message []byte) error {
	at := 0
	for at < len(message) {
		tag, v, next := Short(message, at)
		if first := Tag(message[at]); first&0x87 == Fixed64 && first >= 1<<3 {
			at += 9
			continue
		}
		if tag < 1<<3 || tag >= 0x80 || tag&7 != Bytes && tag&7 != Varint {
			break
		}
		at = next
		if tag&7 == Bytes {
			at += v
		}
	}
	if at == len(message) {
		return nil
	}
	r := Read(message)
	for r.Next() {
	}
	return r.Err()
}

func (r *Reader) nextOfAnyForm() bool {
	b := r.message[r.end:]
	number, kind, n := protowire.ConsumeTag(b)
	if n < 0 || number > protowire.MaxValidNumber {
		r.malformed = true
		return false
	}
	var size int
	switch kind {
	case protowire.BytesType:
		var value []byte
		value, size = protowire.ConsumeBytes(b[n:])
		r.value = r.end + n + size - len(value)
	case protowire.VarintType:
		r.Uint, size = protowire.ConsumeVarint(b[n:])
	case protowire.Fixed64Type:
		r.Uint, size = protowire.ConsumeFixed64(b[n:])
	default:
		size = protowire.ConsumeFieldValue(number, kind, b[n:])
	}
	if size < 0 {
		r.malformed = true
		return false
	}
	r.Tag, r.start, r.end = Tag(protowire.EncodeTag(number, kind)), r.end, r.end+n+size
	return true
}

// Bytes returns the value of a length-delimited field. It aliases the message.
func (r *Reader) Bytes() []byte { return r.message[r.value:r.end:r.end] }

// Field returns the current field whole, tag included. Its capacity reaches the message's end,
// so that Extend can recognise the field after it.
func (r *Reader) Field() []byte { return r.message[r.start:r.end:len(r.message)] }

// Err reports whether Next stopped at malformed bytes.
func (r *Reader) Err() error {
	if r.malformed {
		return ErrMalformed
	}
	return nil
}

// Unknown returns the error for a current field that may not be passed over.
func (r *Reader) Unknown() error {
	return fmt.Errorf("field %d is not known to this version of LogPlayer", r.Tag.Number())
}

// Extend returns a grown over b, if b lies directly after a in memory.
func Extend(a, b []byte) ([]byte, bool) {
	if len(b) == 0 || cap(a)-len(a) < len(b) || &a[:len(a)+1][len(a)] != &b[0] {
		return a, false
	}
	return a[:len(a)+len(b)], true
}

// A Run gathers the occurrences of a repeated field. It copies only if they are not neighbours,
// which protobuf allows and no common encoder does.
type Run struct {
	Bytes  []byte
	copied bool
}

// Add adds one whole field, as Reader.Field returns it.
func (r *Run) Add(field []byte) {
	if r.Bytes == nil {
		r.Bytes = field
		return
	}
	if !r.copied {
		var ok bool
		r.Bytes, ok = Extend(r.Bytes, field)
		if ok {
			return
		}
		r.Bytes, r.copied = r.Bytes[:len(r.Bytes):len(r.Bytes)], true
	}
	r.Bytes = append(r.Bytes, field...)
}

// AppendVarint appends a varint field, or the head of a length-delimited one.
func AppendVarint(b []byte, tag Tag, v uint64) []byte {
	if v < 0x80 {
		return append(b, byte(tag), byte(v))
	}
	return protowire.AppendVarint(append(b, byte(tag)), v)
}

// AppendFixed64 appends a fixed64 field.
func AppendFixed64(b []byte, tag Tag, v uint64) []byte {
	return protowire.AppendFixed64(append(b, byte(tag)), v)
}

// AppendHead appends the tag and length of a length-delimited field.
func AppendHead(b []byte, tag Tag, length int) []byte {
	return AppendVarint(b, tag, uint64(length))
}

// AppendBytes appends a length-delimited field.
func AppendBytes[T string | []byte](b []byte, tag Tag, v T) []byte {
	return append(AppendHead(b, tag, len(v)), v...)
}

// SizeVarint returns the size of a varint field. Like the Append functions, it takes the tag to
// fit one byte.
func SizeVarint(v uint64) int {
	if v < 0x80 {
		return 2
	}
	return 1 + protowire.SizeVarint(v)
}

// SizeBytes returns the size of a length-delimited field.
func SizeBytes(length int) int { return SizeVarint(uint64(length)) + length }

// SizeEntry returns the size of what AppendEntry appends, for mutations of a size.
func SizeEntry(index uint64, mutations int) int {
	return SizeBytes(SizeVarint(index) + 2*9 + mutations)
}

// AppendEntry appends an entry, framed as a field of a span.
func AppendEntry(b []byte, index, timeline uint64, unixNano int64, mutations []byte) []byte {
	return append(AppendEntryHead(b, index, timeline, unixNano, len(mutations)), mutations...)
}

// AppendEntryHead appends all of an entry but its mutations, whose size is given.
func AppendEntryHead(b []byte, index, timeline uint64, unixNano int64, mutations int) []byte {
	b = AppendHead(b, SpanEntry, SizeVarint(index)+2*9+mutations)
	b = AppendVarint(b, EntryIndex, index)
	b = AppendFixed64(b, EntryTimeline, timeline)
	return AppendFixed64(b, EntryTime, uint64(unixNano))
}

// ReadEntryHead reads an Entry message that starts as AppendEntryHead writes it, and returns what
// follows. It reports false for any other spelling.
func ReadEntryHead(b []byte) (index, timeline uint64, unixNano int64, rest []byte, ok bool) {
	if len(b) == 0 || Tag(b[0]) != EntryIndex {
		return 0, 0, 0, nil, false
	}
	index, n := protowire.ConsumeVarint(b[1:])
	b = b[1+max(n, 0):]
	if n < 0 || len(b) < 2*9 || Tag(b[0]) != EntryTimeline || Tag(b[9]) != EntryTime {
		return 0, 0, 0, nil, false
	}
	return index, binary.LittleEndian.Uint64(b[1:]), int64(binary.LittleEndian.Uint64(b[10:])), b[18:], true
}

// MaxEntryHead is the most that AppendEntryHead appends.
const MaxEntryHead = 6 + 11 + 2*9

// Buffer returns an empty slice with room for so many bytes. Unlike make, it does not clear the memory, which would cost
// half as much as filling it. So it must only be appended to.
func Buffer(size int) []byte {
	var b strings.Builder
	b.Grow(max(size, 1))
	b.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(b.String()), b.Cap())[:0]
}
