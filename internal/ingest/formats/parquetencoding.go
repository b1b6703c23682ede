package formats

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/parquetpage"
)

// This file reads a page's values one at a time, each as the bytes of its plain encoding. A few bytes of runs or of
// dictionary indexes can stand for gigabytes, so a page is never expanded as a whole.

// hybridRuns reads numbers in Parquet's mix of repeated and bit-packed runs.
type hybridRuns struct {
	data  []byte
	width int // in bits

	left     uint64 // of the present run
	isPacked bool
	bits     uint64 // the repeated number, or the packed bits that have been loaded
	loaded   int
}

func (h *hybridRuns) next() uint32 {
	if h.width == 0 {
		return 0
	}
	for h.left == 0 {
		header := parquetpage.CutVarint(&h.data)
		h.left, h.isPacked, h.bits, h.loaded = header>>1, header&1 == 1, 0, 0
		if h.isPacked {
			h.left *= 8
			continue
		}
		for i, b := range parquetpage.Cut(&h.data, (h.width+7)/8) {
			h.bits |= uint64(b) << (8 * i)
		}
	}
	h.left--
	if !h.isPacked {
		return uint32(h.bits)
	}
	for ; h.loaded < h.width; h.loaded += 8 {
		h.bits |= uint64(parquetpage.Cut(&h.data, 1)[0]) << h.loaded
	}
	n := uint32(h.bits & (1<<h.width - 1))
	h.bits, h.loaded = h.bits>>h.width, h.loaded-h.width
	return n
}

func (c *parquetColumn) setDictionary() {
	page := c.dictionaryPage
	if c.physical != format.ByteArray {
		c.dictionary = func(i uint32) []byte { return page[int(i)*c.width:][:c.width] }
		return
	}
	var starts []uint32
	for rest := page; len(rest) > 0; parquetpage.CutPrefixed(&rest) {
		c.file.reserve(4)
		starts = append(starts, uint32(len(page)-len(rest)))
	}
	c.dictionary = func(i uint32) []byte {
		rest := page[starts[i]:]
		return parquetpage.CutPrefixed(&rest)
	}
}

var booleanBytes = [2][]byte{{0}, {1}}

// values returns a function that gives the next value, which is valid until the next call.
func (c *parquetColumn) values(encoding format.Encoding, data []byte) func() []byte {
	i := -1
	var value []byte
	switch isBoolean, isBytes := c.physical == format.Boolean, c.physical == format.ByteArray; {
	case encoding == format.Plain && isBoolean:
		return func() []byte { i++; return booleanBytes[data[i/8]>>(i%8)&1] }
	case encoding == format.RLE && isBoolean:
		runs := hybridRuns{data: parquetpage.CutPrefixed(&data), width: 1}
		return func() []byte { return booleanBytes[runs.next()&1] }
	case encoding == format.Plain && isBytes:
		return func() []byte { return parquetpage.CutPrefixed(&data) }
	case encoding == format.Plain:
		return func() []byte { return parquetpage.Cut(&data, c.width) }
	case (encoding == format.RLEDictionary || encoding == format.PlainDictionary) && c.dictionary != nil && data[0] <= 32: //nolint:staticcheck // Spark still writes the older name
		runs := hybridRuns{data: data[1:], width: int(data[0])}
		return func() []byte { return c.dictionary(runs.next()) }
	case encoding == format.ByteStreamSplit && !isBytes:
		count := len(data) / c.width
		return func() []byte {
			i, value = i+1, value[:0]
			for stream := range c.width {
				value = append(value, data[stream*count:][:count:count][i])
			}
			return value
		}
	case encoding == format.DeltaBinaryPacked && (c.physical == format.Int32 || c.physical == format.Int64):
		numbers := c.cutDeltas(&data)
		return func() []byte {
			i++
			value = binary.LittleEndian.AppendUint64(value[:0], uint64(numbers[i]))
			return value[:c.width]
		}
	case encoding == format.DeltaLengthByteArray && isBytes:
		lengths := c.cutDeltas(&data)
		return func() []byte { i++; return parquetpage.Cut(&data, int(int32(lengths[i]))) }
	case encoding == format.DeltaByteArray && (isBytes || c.physical == format.FixedLenByteArray):
		shared := c.cutDeltas(&data)
		lengths := c.cutDeltas(&data)
		c.reserveForPage(len(data))
		return func() []byte {
			i++
			if prefix := int(int32(shared[i])); prefix <= len(value) {
				value = append(value[:prefix], parquetpage.Cut(&data, int(int32(lengths[i])))...)
				return value
			}
			panic(errors.New("a value shares more with the one before than that has"))
		}
	}
	panic(fmt.Errorf("column %.100q of %v has a page in the encoding %v that cannot be decoded", c.path, c.physical, encoding))
}

func (c *parquetColumn) reserveForPage(size int) {
	c.file.reserve(size)
	c.decodedBytes += size
}

// cutDeltas decodes a run in DELTA_BINARY_PACKED from the front of data. Numbers of 32 bits are right in their low bits.
func (c *parquetColumn) cutDeltas(data *[]byte) []int64 {
	run, count := parquetpage.CutDeltas(data)
	c.reserveForPage(8 * count)
	return must(new(delta.BinaryPackedEncoding).DecodeInt64(nil, run))
}
