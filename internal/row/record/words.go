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
	// padding follows a record, so that a value can be loaded a word at a time before its length is known.
	padding    = 64
	continued  = 0x8080808080808080
	shortBytes = column.ShortBytes
)

// padded copies a record into the room of an earlier one.
func padded(room, record []byte) []byte {
	return append(append(room[:0], record...), make([]byte, padding)...)
}

// window names its end, which spares the compiler's guard against an empty slice.
func window(b []byte, at int) *[padding]byte {
	return (*[padding]byte)(b[at : at+padding : at+padding])
}

// shortTag reads a tag of one byte or two, and the eight bytes after it. For a longer tag it gives a
// field number past maxDense.
func shortTag(w *[padding]byte) (tag uint32, size int, after uint64) {
	if w[0] < 0x80 {
		return uint32(w[0]), 1, binary.LittleEndian.Uint64(w[1:])
	}
	return uint32(w[0]&0x7f) | uint32(w[1])<<7, 2, binary.LittleEndian.Uint64(w[2:])
}

// isText is utf8.Valid for padded bytes, and quicker with ASCII.
func isText(b []byte, at, end int) bool {
	for ; at < end; at += shortBytes {
		if !isASCII((*[shortBytes]byte)(b[at:]), min(end-at, shortBytes)) {
			return utf8.Valid(b[at:end])
		}
	}
	return true
}

// highBits has masks for the high bit of so many bytes.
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

// varintSize and squeeze read a varint that ends within eight bytes, with no branch on its length.
func varintSize(n uint64) int { return bits.TrailingZeros64(^n&continued)>>3 + 1 }

func squeeze(n uint64) uint64 {
	ends := ^n & continued
	n &= (ends ^ (ends - 1)) &^ continued
	n = n&0x007f007f007f007f | n&0x7f007f007f007f00>>1
	n = n&0x00003fff00003fff | n&0x3fff00003fff0000>>2
	return n&0x000000000fffffff | n&0x0fffffff00000000>>4
}

// varint reads any from padded bytes. If it is malformed, the offset that it returns is in the padding.
func varint(b []byte, at int) (n uint64, next int) {
	n = binary.LittleEndian.Uint64(b[at : at+8])
	if n&0x80 == 0 {
		return n & 0x7f, at + 1
	} else if n&continued != continued {
		return squeeze(n), at + varintSize(n)
	}
	n, size := protowire.ConsumeVarint(b[at:])
	if size < 0 {
		return 0, len(b) - padding/2
	}
	return n, at + size
}
