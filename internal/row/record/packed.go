package record

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/row/column"
)

// packedBatch is how many numbers of a packed field are decoded at a time before they are stored.
const packedBatch = 256

func (d *protoDecoder) packed(f *field, data []byte, slot int) (unmapped bool, err error) {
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
		for i := 0; i < len(numbers) && err == nil; i++ {
			var misfit bool
			misfit, err = d.field(f, numbers[i], 0, 0, slot)
			unmapped = unmapped || misfit
		}
	}
	return unmapped, err
}

// unpack reads as many numbers as fit in buf, and returns how many bytes they took. That size is greater than
// len(data) if they are malformed.
func unpack(buf []uint64, kind protowire.Type, data []byte) (numbers []uint64, size int) {
	count := 0
	if kind != protowire.VarintType {
		padded, width := data[:len(data)+padding], 4
		if kind == protowire.Fixed64Type {
			width = 8
		}
		for ; size < len(data) && count < len(buf); count++ {
			buf[count], size = binary.LittleEndian.Uint64(padded[size:]), size+width
		}
		return buf[:count], size
	}
	// This loop does not branch on whether a byte ends a number, because that would often be mispredicted.
	var n, shift uint64
	for ; size < len(data) && count < len(buf); size++ {
		b := uint64(data[size])
		if shift == 63 && b > 1 {
			break
		}
		more := -(b >> 7) // all ones if the number continues, and otherwise 0
		buf[count] = n | b&0x7f<<(shift&63)
		n, shift = buf[count]&more, (shift+7)&more
		count += 1 + int(more)
	}
	if shift > 0 {
		size = len(data) + 1
	}
	return buf[:count], size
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
