// Package parquetpage takes the footer and pages of a Parquet file apart, up to their encoded levels and values.
// Package parquetfile decodes those a page at a time, and package formats a value at a time.
//
// Nothing here allocates what a file merely claims to need. A damaged file can put an index out of range, so callers
// must recover from panics.
package parquetpage

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/parquet-go/parquet-go/format"
)

// A Chunk is what the footer says of one column in one row group.
type Chunk struct {
	Codec                          format.CompressionCodec
	HasRepetitions, HasDefinitions bool
}

// ChunkStart returns the offset of a chunk's first page.
func ChunkStart(dictionaryOffset, dataOffset int64) int64 {
	if dictionaryOffset > 0 && dictionaryOffset < dataOffset {
		return dictionaryOffset
	}
	return dataOffset
}

// A Page is decompressed, and its parts are still encoded.
type Page struct {
	Repetitions, Definitions, Values []byte
	Encoding                         format.Encoding
	// Count is the number of a data page's levels, or of a dictionary's values.
	Count int
}

// Unpack checks a page and decompresses it into plain, which must have the header's uncompressed size. A page that
// holds neither data nor a dictionary comes back empty.
func (c Chunk) Unpack(header *format.PageHeader, packed, plain []byte) (page Page, err error) {
	if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(packed) {
		return page, errors.New("a page does not match its checksum")
	}
	plain = plain[:len(plain):len(plain)]
	switch header.Type {
	case format.DictionaryPage:
		page = Page{Values: plain, Encoding: format.Plain, Count: int(header.DictionaryPageHeader.V.NumValues)}
		return page, decompress(c.Codec, packed, plain)
	case format.DataPage:
		return c.unpackV1(&header.DataPageHeader.V, packed, plain)
	case format.DataPageV2:
		return c.unpackV2(&header.DataPageHeaderV2.V, packed, plain)
	}
	return page, nil
}

// unpackV1 unpacks a page in which the levels are compressed together with the values.
func (c Chunk) unpackV1(header *format.DataPageHeader, packed, plain []byte) (Page, error) {
	page := Page{Values: plain, Encoding: header.Encoding, Count: int(header.NumValues)}
	if c.HasRepetitions && header.RepetitionLevelEncoding != format.RLE || c.HasDefinitions && header.DefinitionLevelEncoding != format.RLE {
		return page, errors.New("its levels are not in the encoding RLE")
	}
	if err := decompress(c.Codec, packed, plain); err != nil {
		return page, err
	}
	if c.HasRepetitions {
		page.Repetitions = CutPrefixed(&page.Values)
	}
	if c.HasDefinitions {
		page.Definitions = CutPrefixed(&page.Values)
	}
	return page, nil
}

// unpackV2 unpacks a page in which only the values may be compressed.
func (c Chunk) unpackV2(header *format.DataPageHeaderV2, packed, plain []byte) (Page, error) {
	page := Page{Values: plain, Encoding: header.Encoding, Count: int(header.NumValues)}
	page.Repetitions = Cut(&page.Values, int(header.RepetitionLevelsByteLength))
	page.Definitions = Cut(&page.Values, int(header.DefinitionLevelsByteLength))
	copy(plain, Cut(&packed, len(plain)-len(page.Values)))
	if isCompressed, isStated := header.IsCompressed.Get(); isStated && !isCompressed {
		c.Codec = format.Uncompressed
	}
	return page, decompress(c.Codec, packed, page.Values)
}

// Cut removes n bytes from the front of data, and panics if it has fewer.
func Cut(data *[]byte, n int) []byte {
	front, rest := (*data)[:n:n], (*data)[n:]
	*data = rest
	return front
}

// CutPrefixed removes a length of four bytes from the front of data, and then that many bytes.
func CutPrefixed(data *[]byte) []byte {
	return Cut(data, int(binary.LittleEndian.Uint32(Cut(data, 4))))
}

// CutVarint removes an unsigned number from the front of data.
func CutVarint(data *[]byte) uint64 {
	n, size := binary.Uvarint(*data)
	if size <= 0 {
		panic(errors.New("a page is cut off"))
	}
	*data = (*data)[size:]
	return n
}

// CutDeltas removes a run in the encoding DELTA_BINARY_PACKED from the front of data. The caller must check the count of
// numbers that the run claims before a decoder allocates them.
func CutDeltas(data *[]byte) (run []byte, count int) {
	run = *data
	size := func() int { return int(min(CutVarint(data), 1<<32)) }
	blockSize, miniBlocks, count := size(), size(), size()
	if miniBlocks == 0 || blockSize < miniBlocks {
		panic(errors.New("a page has blocks of no numbers"))
	}
	CutVarint(data) // the first number
	perMiniBlock := blockSize / miniBlocks
	for left := count - 1; left > 0; {
		CutVarint(data) // the block's smallest delta
		for _, width := range Cut(data, miniBlocks) {
			if left > 0 {
				Cut(data, min(int(width)*perMiniBlock/8, len(*data))) // some writers do not pad the last
				left -= perMiniBlock
			}
		}
	}
	return run[:len(run)-len(*data)], count
}
