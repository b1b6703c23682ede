package record

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/row/column"
)

// packedPiece bounds the numbers that are in memory beside their column.
const packedPiece = 256

func (d *protoDecoder) packed(f *field, data []byte, slot int) (stray bool, err error) {
	for len(data) > 0 && err == nil {
		numbers, size := unpack(d.numbers[:], protowire.Type(f.tag&7), data)
		if size > len(data) {
			return false, wire.ErrMalformed
		}
		data = data[size:]
		if f.convert == nil {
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
	count := 0
	if kind != protowire.VarintType {
		padded, width := data[:len(data)+padding], 4
		if kind == protowire.Fixed64Type {
			width = 8
		}
		for ; size < len(data) && count < len(room); count++ {
			room[count], size = binary.LittleEndian.Uint64(padded[size:]), size+width
		}
		return room[:count], size
	}
	// This goes by bytes with no branch on a number's end, which would often be mispredicted.
	var n, shift uint64
	for ; size < len(data) && count < len(room); size++ {
		b := uint64(data[size])
		if shift == 63 && b > 1 {
			break
		}
		more := -(b >> 7)
		room[count] = n | b&0x7f<<(shift&63)
		n, shift, count = room[count]&more, (shift+7)&more, count+1+int(more)
	}
	if shift > 0 {
		size = len(data) + 1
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
