package parquetfile

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

// appendPlain adds a leaf's values in the encoding PLAIN.
func appendPlain(b []byte, physical format.Type, leaf *column.Leaf) []byte {
	switch physical {
	case format.Boolean:
		for eight := range slices.Chunk(leaf.U32, 8) {
			var bits byte
			for i, set := range eight {
				bits |= byte(set) << i
			}
			b = append(b, bits)
		}
	case format.ByteArray:
		for i := range leaf.U64 {
			value := leaf.Bytes(i)
			b = append(binary.LittleEndian.AppendUint32(b, uint32(len(value))), value...)
		}
	case format.FixedLenByteArray:
		for i := range leaf.U64 {
			b = append(b, leaf.Bytes(i)...)
		}
	default:
		b = appendNumbers(b, leaf)
	}
	return b
}

func appendNumbers(b []byte, leaf *column.Leaf) []byte {
	b = slices.Grow(b, 4*len(leaf.U32)+8*len(leaf.U64))
	for _, n := range leaf.U32 {
		b = binary.LittleEndian.AppendUint32(b, n)
	}
	for _, n := range leaf.U64 {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return b
}

// cast views values as those of another type with the same layout.
func cast[To, From any](values []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(values))), len(values))
}
