package parquetfile

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/encoding/bytestreamsplit"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/plain"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetpage"
)

var valueDecoders = map[format.Encoding]encoding.Encoding{
	format.Plain:                new(plain.Encoding),
	format.DeltaBinaryPacked:    new(delta.BinaryPackedEncoding),
	format.DeltaLengthByteArray: new(delta.LengthByteArrayEncoding),
	format.DeltaByteArray:       new(delta.ByteArrayEncoding),
	format.ByteStreamSplit:      new(bytestreamsplit.Encoding),
}

// decodeValues gives a leaf exactly count values, or fails.
func (c *chunkReader) decodeValues(leaf *column.Leaf, e format.Encoding, data []byte, count int) (err error) {
	switch {
	case count == 0:
		return nil
	case e == format.RLEDictionary || e == format.PlainDictionary: //nolint:staticcheck // Spark still writes the older name
		return c.decodeIndexes(leaf, data, count)
	case c.physicalType() == format.Boolean && (e == format.Plain || e == format.RLE):
		leaf.U32, err = decodeBooleans(e, data, count)
		return err
	case valueDecoders[e] == nil:
		return fmt.Errorf("it has the encoding %v", e)
	case !deltaCountsMatch(e, data, count):
		return errBadSize
	}
	if err := c.decodeWith(valueDecoders[e], leaf, data); err != nil {
		return err
	}
	if leaf.Values() < count {
		return errCutShort
	}
	leaf.U32, leaf.U64 = take(&leaf.U32, count), take(&leaf.U64, count)
	return nil
}

func (c *chunkReader) decodeWith(decoder encoding.Encoding, leaf *column.Leaf, data []byte) (err error) {
	switch c.physicalType() {
	case format.Int32:
		leaf.U32, err = decodeNumbers[uint32](decoder.DecodeInt32, data)
	case format.Float:
		leaf.U32, err = decodeNumbers[uint32](decoder.DecodeFloat, data)
	case format.Int64:
		leaf.U64, err = decodeNumbers[uint64](decoder.DecodeInt64, data)
	case format.Double:
		leaf.U64, err = decodeNumbers[uint64](decoder.DecodeDouble, data)
	case format.Int96:
		leaf.U64, err = decodeInt96(decoder, data)
	case format.ByteArray:
		values, offsets, err := decoder.DecodeByteArray(nil, data, nil)
		if err != nil {
			return err
		}
		leaf.Data = make([]byte, 0, len(values))
		leaf.U64 = make([]uint64, 0, len(offsets))
		for i := 1; i < len(offsets); i++ {
			leaf.AddBytes(values[offsets[i-1]:offsets[i]])
		}
	case format.FixedLenByteArray:
		size := int(c.element.TypeLength.V)
		values, err := decoder.DecodeFixedLenByteArray(nil, data, size)
		if err != nil {
			return err
		}
		for value := range slices.Chunk(values, size) {
			leaf.AddBytes(value)
		}
	default:
		err = fmt.Errorf("it has the type %v", c.physicalType())
	}
	return err
}

func decodeNumbers[To, T any](decode func([]T, []byte) ([]T, error), data []byte) ([]To, error) {
	values, err := decode(nil, data)
	return cast[To](values), err
}

// decodeInt96 returns Spark's timestamps as microseconds. They are the nanoseconds of a day, and then its Julian number.
func decodeInt96(decoder encoding.Encoding, data []byte) (micros []uint64, err error) {
	const julianDayOf1970 = 2440588
	values, err := decoder.DecodeInt96(nil, data)
	for _, v := range values {
		nanos, days := int64(v[1])<<32|int64(v[0]), int64(int32(v[2]))-julianDayOf1970
		micros = append(micros, uint64(days*column.SecondsPerDay*1e6+nanos/1e3))
	}
	return micros, err
}

func decodeBooleans(e format.Encoding, data []byte, count int) (values []uint32, err error) {
	if e == format.Plain {
		for i := range count {
			values = append(values, uint32(data[i/8]>>(i%8)&1))
		}
		return values, nil
	}
	flags, err := decodeLevels(parquetpage.CutPrefixed(&data), 1, count)
	for _, flag := range flags {
		values = append(values, uint32(flag&1))
	}
	return values, err
}

// decodeIndexes looks values up in the dictionary. The leaf shares the dictionary's bytes, because a copy
// of a long entry for each use would let a small file fill all memory.
func (c *chunkReader) decodeIndexes(leaf *column.Leaf, data []byte, count int) error {
	width := int(data[0])
	runs, err := checkRuns(data[1:], width, count)
	if err != nil {
		return err
	}
	indexes := make([]int32, count, count+8) // the last run may be padded to a group of eight
	if width > 0 {
		indexes, err = (&rle.Encoding{BitWidth: width}).DecodeInt32(indexes, runs)
		if err != nil {
			return err
		}
	}
	if c.dictionary.U32 != nil {
		leaf.U32 = lookUp(c.dictionary.U32, indexes[:count])
	} else {
		leaf.U64, leaf.Data = lookUp(c.dictionary.U64, indexes[:count]), c.dictionary.Data
	}
	return nil
}

func lookUp[T any](entries []T, indexes []int32) []T {
	values := make([]T, len(indexes))
	for i, index := range indexes {
		values[i] = entries[index]
	}
	return values
}

func decodeLevels(data []byte, width, count int) ([]uint8, error) {
	runs, err := checkRuns(data, width, count)
	if err != nil {
		return nil, err
	}
	levels, err := (&rle.Encoding{BitWidth: width}).DecodeLevels(make([]uint8, 0, count+8), runs)
	if err != nil {
		return nil, err
	}
	return levels[:count], nil
}

// maxRunPadding is generous, since some writers pad their last run to a whole block of values.
const maxRunPadding = 1 << 12

// checkRuns returns the runs that hold the first count values of Parquet's RLE encoding. The decoder
// allocates whatever length a run claims, so it must only see runs that have been checked.
func checkRuns(data []byte, width, count int) ([]byte, error) {
	end := 0
	for count > 0 {
		header, n := binary.Uvarint(data[end:])
		if n <= 0 || header>>32 != 0 {
			return nil, errCutShort
		}
		length := int(header >> 1)
		values, size := length, (width+7)/8
		if bitPacked := header&1 != 0; bitPacked {
			values, size = 8*length, length*width
		}
		if values == 0 || values > count+maxRunPadding {
			return nil, errBadSize
		}
		start := end + n
		end = start + size
		if end > len(data) {
			// Some writers leave out the padding of their last bit-packed run.
			if header&1 == 0 || values < count || start+(count*width+7)/8 > len(data) {
				return nil, errCutShort
			}
			return slices.Concat(data, make([]byte, end-len(data))), nil
		}
		count -= values
	}
	return data[:end], nil
}

// deltaCountsMatch checks the number of values that a delta encoding claims, before the decoder allocates them.
func deltaCountsMatch(e format.Encoding, data []byte, count int) bool {
	switch e {
	case format.DeltaBinaryPacked, format.DeltaLengthByteArray:
		_, claimed := parquetpage.CutDeltas(&data)
		return claimed == count
	case format.DeltaByteArray: // the lengths of the prefixes, and then those of the suffixes
		_, claimed := parquetpage.CutDeltas(&data)
		return claimed == count && deltaCountsMatch(format.DeltaLengthByteArray, data, count)
	}
	return true
}
