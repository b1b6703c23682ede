// Package wire walks and writes protobuf fields in place. The delivery path uses it instead of
// generated types, which allocate for every mutation.
package wire

import (
	"errors"
	"fmt"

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

// A Reader steps through the fields of one message.
type Reader struct {
	message    []byte
	start, end int // of the current field, tag included
	malformed  bool

	Tag   Tag
	Uint  uint64 // the value of a numeric field
	Bytes []byte // the value of a length-delimited field; it aliases the message
}

// Read returns a reader placed before the message's first field.
func Read(message []byte) Reader { return Reader{message: message} }

// Next moves to the next field. It returns false at the end and on malformed bytes.
func (r *Reader) Next() bool {
	b := r.message[r.end:]
	if len(b) == 0 {
		return false
	}
	tag, n := uint64(b[0]), 1
	if tag >= 0x80 {
		tag, n = protowire.ConsumeVarint(b)
	}
	number, kind := protowire.DecodeTag(tag)
	if n < 0 || number < protowire.MinValidNumber || number > protowire.MaxValidNumber {
		r.malformed = true
		return false
	}
	var size int
	switch kind {
	case protowire.BytesType:
		r.Bytes, size = protowire.ConsumeBytes(b[n:])
		r.Bytes = r.Bytes[:len(r.Bytes):len(r.Bytes)]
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
	r.Tag, r.start, r.end = Tag(tag), r.end, r.end+n+size
	return true
}

// Field returns the current field whole, tag included. Its capacity reaches the message's end,
// so that Extend can recognise the field after it.
func (r *Reader) Field() []byte { return r.message[r.start:r.end:len(r.message)] }

// Err tells whether Next stopped at malformed bytes.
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
		if r.Bytes, ok = Extend(r.Bytes, field); ok {
			return
		}
		r.Bytes, r.copied = r.Bytes[:len(r.Bytes):len(r.Bytes)], true
	}
	r.Bytes = append(r.Bytes, field...)
}

// AppendVarint appends a varint field, or the head of a length-delimited one.
func AppendVarint(b []byte, tag Tag, v uint64) []byte {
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
func SizeVarint(v uint64) int { return 1 + protowire.SizeVarint(v) }

// SizeBytes returns the size of a length-delimited field.
func SizeBytes(length int) int { return 1 + protowire.SizeBytes(length) }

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

// MaxEntryHead is the most that AppendEntryHead appends.
const MaxEntryHead = 6 + 11 + 2*9
