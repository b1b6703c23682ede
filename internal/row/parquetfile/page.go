package parquetfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

var (
	errCutShort = errors.New("it is cut short")
	errBadSize  = errors.New("a page has the wrong size or number of values")
)

// A chunkReader decodes the pages of one column chunk.
type chunkReader struct {
	*leafColumn
	meta       *format.ColumnMetaData
	dictionary column.Leaf
	levelsLeft int64
}

// start returns where in its file the chunk begins.
func (c *chunkReader) start() int64 {
	if offset := c.meta.DictionaryPageOffset; offset > 0 && offset < c.meta.DataPageOffset {
		return offset
	}
	return c.meta.DataPageOffset
}

// read calls yield with each data page of the chunk, which lies in a whole file.
func (c *chunkReader) read(file []byte, wantRows int64, yield func(column.Leaf) error) error {
	return c.readPages(file[c.start():], wantRows, yield)
}

// readPages is read for bytes that begin with the chunk.
func (c *chunkReader) readPages(rest []byte, wantRows int64, yield func(column.Leaf) error) error {
	var rows int64
	for c.levelsLeft = c.meta.NumValues; c.levelsLeft > 0; {
		var header format.PageHeader
		body, err := decodeThrift(rest, &header)
		if err != nil {
			return fmt.Errorf("a page's header is damaged: %w", err)
		}
		if int(header.CompressedPageSize) > len(body) {
			return errCutShort
		}
		body, rest = body[:header.CompressedPageSize], body[header.CompressedPageSize:]
		page, err := c.decodePage(&header, body)
		if err != nil {
			return err
		}
		if page.Levels() == 0 {
			continue
		}
		c.levelsLeft -= int64(page.Levels())
		if c.maxRep == 0 {
			rows += int64(page.Levels())
		} else {
			rows += int64(bytes.Count(page.Rep, []byte{0}))
		}
		if err := yield(page); err != nil {
			return err
		}
	}
	if rows != wantRows {
		return fmt.Errorf("a column has %d of its row group's %d rows", rows, wantRows)
	}
	return nil
}

// decodePage returns an empty leaf for anything but a data page.
func (c *chunkReader) decodePage(header *format.PageHeader, body []byte) (page column.Leaf, err error) {
	if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(body) {
		return page, errors.New("a page does not match its checksum")
	}
	size := int(header.UncompressedPageSize)
	if int64(size) > c.meta.TotalUncompressedSize {
		return page, errBadSize
	}
	switch header.Type {
	case format.DictionaryPage:
		body, err = decompress(c.meta.Codec, body, size)
		if err == nil {
			err = c.decodeValues(&c.dictionary, format.Plain, body, int(header.DictionaryPageHeader.V.NumValues))
		}
	case format.DataPage:
		return c.decodeV1(&header.DataPageHeader.V, body, size)
	case format.DataPageV2:
		return c.decodeV2(&header.DataPageHeaderV2.V, body, size)
	}
	return page, err
}

// decodeV1 decodes a page in which the levels are compressed together with the values.
func (c *chunkReader) decodeV1(header *format.DataPageHeader, body []byte, size int) (column.Leaf, error) {
	if c.maxRep > 0 && header.RepetitionLevelEncoding != format.RLE || c.maxDef > 0 && header.DefinitionLevelEncoding != format.RLE {
		return column.Leaf{}, errors.New("its levels are not in the encoding RLE")
	}
	body, err := decompress(c.meta.Codec, body, size)
	if err != nil {
		return column.Leaf{}, err
	}
	var rep, def []byte
	if c.maxRep > 0 {
		rep, body = cutLengthPrefixed(body)
	}
	if c.maxDef > 0 {
		def, body = cutLengthPrefixed(body)
	}
	return c.decodeSections(rep, def, body, header.Encoding, int(header.NumValues))
}

// decodeV2 decodes a page in which only the values may be compressed.
func (c *chunkReader) decodeV2(header *format.DataPageHeaderV2, body []byte, size int) (_ column.Leaf, err error) {
	rep := take(&body, int(header.RepetitionLevelsByteLength))
	def := take(&body, int(header.DefinitionLevelsByteLength))
	if compressed, stated := header.IsCompressed.Get(); compressed || !stated {
		body, err = decompress(c.meta.Codec, body, size-len(rep)-len(def))
		if err != nil {
			return column.Leaf{}, err
		}
	}
	return c.decodeSections(rep, def, body, header.Encoding, int(header.NumValues))
}

func cutLengthPrefixed(data []byte) (section, rest []byte) {
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:]
}

func (c *chunkReader) decodeSections(rep, def, values []byte, encoding format.Encoding, levels int) (page column.Leaf, err error) {
	if levels < 0 || int64(levels) > c.levelsLeft {
		return page, errBadSize
	}
	if c.maxRep > 0 {
		page.Rep, err = decodeLevels(rep, bits.Len8(c.maxRep), levels)
		if err != nil {
			return page, err
		}
	}
	count := levels
	if c.maxDef > 0 {
		page.Def, err = decodeLevels(def, bits.Len8(c.maxDef), levels)
		if err != nil {
			return page, err
		}
		count = bytes.Count(page.Def, []byte{c.maxDef})
	}
	err = c.decodeValues(&page, encoding, values, count)
	return page, err
}
