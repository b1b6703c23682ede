package parquetfile

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetpage"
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
	return parquetpage.ChunkStart(c.meta.DictionaryPageOffset, c.meta.DataPageOffset)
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
		headerSize, err := parquetpage.DecodeThrift(rest, &header)
		if err != nil {
			return fmt.Errorf("a page's header is damaged: %w", err)
		}
		body := rest[headerSize:]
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
	if int64(header.UncompressedPageSize) > c.meta.TotalUncompressedSize {
		return page, errBadSize
	}
	chunk := parquetpage.Chunk{Codec: c.meta.Codec, HasRepetitions: c.maxRep > 0, HasDefinitions: c.maxDef > 0}
	encoded, err := chunk.Unpack(header, body, make([]byte, header.UncompressedPageSize))
	switch {
	case err != nil:
	case header.Type == format.DictionaryPage:
		err = c.decodeValues(&c.dictionary, encoded.Encoding, encoded.Values, encoded.Count)
	case encoded.Count != 0:
		return c.decodeData(encoded)
	}
	return page, err
}

func (c *chunkReader) decodeData(encoded parquetpage.Page) (page column.Leaf, err error) {
	levels := encoded.Count
	if levels < 0 || int64(levels) > c.levelsLeft {
		return page, errBadSize
	}
	if c.maxRep > 0 {
		page.Rep, err = decodeLevels(encoded.Repetitions, bits.Len8(c.maxRep), levels)
		if err != nil {
			return page, err
		}
	}
	count := levels
	if c.maxDef > 0 {
		page.Def, err = decodeLevels(encoded.Definitions, bits.Len8(c.maxDef), levels)
		if err != nil {
			return page, err
		}
		count = bytes.Count(page.Def, []byte{c.maxDef})
	}
	err = c.decodeValues(&page, encoded.Encoding, encoded.Values, count)
	return page, err
}
