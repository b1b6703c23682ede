package record

import (
	"encoding/binary"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/logplayer/logplayer/internal/column"
)

const (
	// padding follows a record, so that a value can be loaded before its length is known.
	padding   = 64
	continued = 0x8080808080808080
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
	shortText
)

var forms = map[[2]uint8]form{
	{uint8(protowire.Fixed64Type), uint8(opCopy64)}: fixed64, {uint8(protowire.VarintType), uint8(opCopy64)}: varint64,
	{uint8(protowire.Fixed32Type), uint8(opCopy32)}: fixed32, {uint8(protowire.VarintType), uint8(opCopy32)}: varint32,
	{uint8(protowire.BytesType), uint8(opString)}: shortText,
}

func (f *field) shortcut() shortcut {
	form := forms[[2]uint8{uint8(f.tag & 7), uint8(f.op)}]
	if form == noForm || f.list != nil || f.rivals != nil {
		return shortcut{}
	}
	return shortcut{f.vector, uint32(f.tag), form, f.explicit}
}

// plain stores fields for as long as they have shortcuts, and returns where it stopped. That is past
// the end if the last of them is cut short. Most of a record's time goes here, so it calls nothing.
func plain(shortcuts []shortcut, b []byte, at, end, slot int) int {
	for at < end {
		w := (*[padding]byte)(b[at:])
		tag, size := uint32(w[0]), 1
		if tag >= 0x80 {
			tag, size = tag&0x7f|uint32(w[1])<<7, 2 // one of three bytes is past all shortcuts
		}
		if int(tag>>3) >= len(shortcuts) || shortcuts[tag>>3].tag != tag {
			return at
		}
		s, n := &shortcuts[tag>>3], binary.LittleEndian.Uint64(w[size&3:])
		switch v := s.vector; s.form {
		case fixed64:
			v.U64[slot], at = n, at+size+8
		case fixed32:
			v.U32[slot], at = uint32(n), at+size+4
		case varint64, varint32:
			if n&continued == continued {
				return at
			}
			if at += size + varintSize(n); s.form == varint64 {
				v.U64[slot] = squeeze(n)
			} else {
				v.U32[slot] = uint32(squeeze(n))
			}
		case shortText:
			text, length := (*[column.ShortBytes]byte)(w[size&3+1:]), int(n&0xff)
			if length > len(text) || !isASCII(text, length) || !v.SetShort(slot, text, length) {
				return at
			}
			at += size + 1 + length
		default:
			return at
		}
		if s.explicit {
			s.vector.State[slot] = column.Set
		}
	}
	return at
}

// highBits has, from 32-n on, a mask for the high bit of n bytes.
var highBits = func() (mask [2 * column.ShortBytes]byte) {
	for i := range column.ShortBytes {
		mask[i] = 0x80
	}
	return mask
}()

func isASCII(text *[column.ShortBytes]byte, n int) bool {
	mask, word := (*[column.ShortBytes]byte)(highBits[column.ShortBytes-n:]), binary.LittleEndian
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
	if n = binary.LittleEndian.Uint64(b[at:]); n&continued != continued {
		return squeeze(n), at + varintSize(n)
	}
	n, size := protowire.ConsumeVarint(b[at:])
	if size < 0 {
		return 0, len(b) - padding/2
	}
	return n, at + size
}
