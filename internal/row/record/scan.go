package record

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/logplayer/logplayer/internal/row/column"
)

const (
	// padding is the number of zero bytes after a record, so that a value can be loaded a word at a time before its
	// length is known.
	padding          = 64
	continuationBits = 0x8080808080808080
	shortBytes       = column.ShortBytes
)

// padded copies a record into buf, and adds the padding.
func padded(buf, record []byte) []byte {
	return append(append(buf[:0], record...), make([]byte, padding)...)
}

// window returns the bytes at an offset. The full slice expression lets the compiler drop its check for an empty
// slice.
func window(b []byte, at int) *[padding]byte {
	return (*[padding]byte)(b[at : at+padding : at+padding])
}

// shortTag reads a tag of one or two bytes, and the eight bytes after it. For a longer tag it returns a field
// number above maxDense, which has no fast path.
func shortTag(w *[padding]byte) (tag uint32, size int, after uint64) {
	if w[0] < 0x80 {
		return uint32(w[0]), 1, binary.LittleEndian.Uint64(w[1:])
	}
	return uint32(w[0]&0x7f) | uint32(w[1])<<7, 2, binary.LittleEndian.Uint64(w[2:])
}

// validUTF8 is utf8.Valid for padded bytes. It is faster for ASCII.
func validUTF8(b []byte, at, end int) bool {
	for ; at < end; at += shortBytes {
		if !isASCII((*[shortBytes]byte)(b[at:]), min(end-at, shortBytes)) {
			return utf8.Valid(b[at:end])
		}
	}
	return true
}

// highBits[n] is a mask for the high bit of each of the first n bytes.
var highBits = func() (masks [shortBytes + 1][shortBytes]byte) {
	for n := range masks {
		copy(masks[n][:], bytes.Repeat([]byte{0x80}, n))
	}
	return masks
}()

func isASCII(text *[shortBytes]byte, n int) bool {
	mask, word := &highBits[n], binary.LittleEndian
	return word.Uint64(text[:])&word.Uint64(mask[:])|word.Uint64(text[8:])&word.Uint64(mask[8:])|
		word.Uint64(text[16:])&word.Uint64(mask[16:])|word.Uint64(text[24:])&word.Uint64(mask[24:]) == 0
}

// varintSize and decodeVarint read a varint that ends within eight bytes, without branching on its length.
func varintSize(n uint64) int { return bits.TrailingZeros64(^n&continuationBits)>>3 + 1 }

func decodeVarint(n uint64) uint64 {
	ends := ^n & continuationBits
	n &= (ends ^ (ends - 1)) &^ continuationBits
	n = n&0x007f007f007f007f | n&0x7f007f007f007f00>>1
	n = n&0x00003fff00003fff | n&0x3fff00003fff0000>>2
	return n&0x000000000fffffff | n&0x0fffffff00000000>>4
}

// varint reads a varint of any length from padded bytes. If it is malformed, the returned offset lies in the
// padding, so the caller's bounds check fails.
func varint(b []byte, at int) (n uint64, next int) {
	n = binary.LittleEndian.Uint64(b[at : at+8])
	if n&0x80 == 0 {
		return n & 0x7f, at + 1
	} else if n&continuationBits != continuationBits {
		return decodeVarint(n), at + varintSize(n)
	}
	n, size := protowire.ConsumeVarint(b[at:])
	if size < 0 {
		return 0, len(b) - padding/2
	}
	return n, at + size
}
