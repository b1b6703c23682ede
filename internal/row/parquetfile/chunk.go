package parquetfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

// Pages are small enough to stay in the processor's cache while they are encoded and compressed.
const (
	pageLevels = 8 << 10
	pageBytes  = 256 << 10
)

// A chunkWriter writes the pages of one column chunk. It uses dictionary encoding for as long as the
// values repeat enough, and plain encoding from then on.
type chunkWriter struct {
	*leafColumn
	out   *bytes.Buffer
	meta  format.ColumnMetaData
	stats *ColumnStats // nil inside an array or map

	dictionary    dictionary
	useDictionary bool
	// Dictionary-encoded pages wait here, because their dictionary must come before them in the file.
	pending bytes.Buffer

	body, packed, compressed []byte
}

func (c *chunkWriter) begin(out *bytes.Buffer, leaf *leafColumn) {
	c.leafColumn, c.out = leaf, out
	c.meta = format.ColumnMetaData{
		Type:           leaf.physicalType(),
		Encoding:       []format.Encoding{format.RLE},
		PathInSchema:   leaf.path,
		Codec:          format.Snappy,
		DataPageOffset: int64(out.Len()),
	}
	c.stats = nil
	if leaf.maxRep == 0 {
		c.stats = &ColumnStats{Path: leaf.path, Type: leaf.columnType()}
	}
	c.dictionary.reset()
	c.pending.Reset()
	c.useDictionary = leaf.physicalType() != format.Boolean
}

// put adds a leaf's values to the chunk, as one or more pages.
func (c *chunkWriter) put(leaf column.Leaf) error {
	for leaf.Levels() > 0 {
		if err := c.putPage(c.cut(&leaf, pageLevels)); err != nil {
			return err
		}
	}
	return nil
}

// cut removes about the given number of levels from the front of a leaf, and returns them. It cuts
// between two rows, unless the row there is very long.
func (c *chunkWriter) cut(rest *column.Leaf, levels int) column.Leaf {
	levels = min(levels, rest.Levels())
	if rest.Rep != nil {
		ahead := rest.Rep[levels:min(levels+pageLevels, len(rest.Rep))]
		levels += max(bytes.IndexByte(ahead, 0), 0)
	}
	page := column.Leaf{Data: rest.Data, Def: take(&rest.Def, levels), Rep: take(&rest.Rep, levels)}
	values := levels
	if page.Def != nil {
		values = bytes.Count(page.Def, []byte{c.maxDef})
	}
	page.U32, page.U64 = take(&rest.U32, values), take(&rest.U64, values)
	return page
}

func take[T any](rest *[]T, n int) (front []T) {
	n = min(n, len(*rest))
	front, *rest = (*rest)[:n], (*rest)[n:]
	return front
}

func (c *chunkWriter) putPage(page column.Leaf) error {
	if c.useDictionary {
		if indexes, ok := c.dictionary.encode(&page); ok {
			return c.putIndexes(&page, indexes)
		}
		if err := c.endDictionary(); err != nil {
			return err
		}
	}
	c.stats.updateBounds(&page)
	return c.putPlain(page)
}

// putPlain splits a page in half until its values fit in pageBytes, or it cannot be split between rows.
func (c *chunkWriter) putPlain(page column.Leaf) error {
	if page.Levels() > 1 && page.Size() > pageBytes {
		rest := page
		half := c.cut(&rest, page.Levels()/2)
		if rest.Levels() > 0 {
			return cmp.Or(c.putPlain(half), c.putPlain(rest))
		}
	}
	if err := c.beginBody(&page); err != nil {
		return err
	}
	c.body = appendPlain(c.body, c.physicalType(), &page)
	return c.writeDataPage(c.out, &page, format.Plain)
}

func (c *chunkWriter) putIndexes(page *column.Leaf, indexes []int32) (err error) {
	if err := c.beginBody(page); err != nil {
		return err
	}
	width := bits.Len(uint(max(c.dictionary.Values()-1, 1)))
	c.packed, err = (&rle.Encoding{BitWidth: width}).EncodeInt32(c.packed, indexes)
	if err != nil {
		return err
	}
	c.body = append(append(c.body, byte(width)), c.packed...)
	return c.writeDataPage(&c.pending, page, format.RLEDictionary)
}

func (c *chunkWriter) beginBody(page *column.Leaf) error {
	c.body = c.body[:0]
	return cmp.Or(c.addLevels(page.Rep, c.maxRep), c.addLevels(page.Def, c.maxDef))
}

func (c *chunkWriter) addLevels(levels []uint8, highest uint8) (err error) {
	if highest > 0 {
		c.packed, err = (&rle.Encoding{BitWidth: bits.Len8(highest)}).EncodeLevels(c.packed, levels)
		c.body = append(binary.LittleEndian.AppendUint32(c.body, uint32(len(c.packed))), c.packed...)
	}
	return err
}

func (c *chunkWriter) writeDataPage(to *bytes.Buffer, page *column.Leaf, encoding format.Encoding) error {
	// parquet-go always writes a null count, so every page and chunk must have the true one.
	nulls := int64(page.Levels() - page.Values())
	c.meta.NumValues += int64(page.Levels())
	c.meta.Statistics.NullCount += nulls
	return c.writePage(to, encoding, &format.PageHeader{
		Type: format.DataPage,
		DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues:               int32(page.Levels()),
			Encoding:                encoding,
			DefinitionLevelEncoding: format.RLE,
			RepetitionLevelEncoding: format.RLE,
			Statistics:              format.Statistics{NullCount: nulls},
		}),
	})
}

// writePage compresses the body and writes it after its header. It uses the fastest Snappy encoder,
// because one that searches harder would be the largest cost of a commit.
func (c *chunkWriter) writePage(to *bytes.Buffer, encoding format.Encoding, header *format.PageHeader) error {
	c.compressed = s2.EncodeSnappy(c.compressed[:cap(c.compressed)], c.body)
	header.UncompressedPageSize = int32(len(c.body))
	header.CompressedPageSize = int32(len(c.compressed))
	encoded, err := thrift.Marshal(&compactProtocol, header)
	if err != nil {
		return err
	}
	to.Write(encoded)
	to.Write(c.compressed)
	c.meta.TotalUncompressedSize += int64(len(encoded) + len(c.body))
	c.meta.TotalCompressedSize += int64(len(encoded) + len(c.compressed))
	c.countPage(header.Type, encoding)
	return nil
}

// countPage records a page's encoding in the footer. Readers learn from that whether the dictionary has
// all of the chunk's values, in which case they can use it to skip the chunk.
func (c *chunkWriter) countPage(pageType format.PageType, encoding format.Encoding) {
	if !slices.Contains(c.meta.Encoding, encoding) {
		c.meta.Encoding = append(c.meta.Encoding, encoding)
	}
	for i, s := range c.meta.EncodingStats {
		if s.PageType == pageType && s.Encoding == encoding {
			c.meta.EncodingStats[i].Count++
			return
		}
	}
	c.meta.EncodingStats = append(c.meta.EncodingStats, format.PageEncodingStats{PageType: pageType, Encoding: encoding, Count: 1})
}

// endDictionary writes the dictionary and the pages that use it, if there are any.
func (c *chunkWriter) endDictionary() error {
	c.useDictionary = false
	if c.pending.Len() == 0 {
		return nil
	}
	entries := &c.dictionary.Leaf
	c.stats.updateBounds(entries)
	c.body = appendPlain(c.body[:0], c.physicalType(), entries)
	c.meta.DictionaryPageOffset = int64(c.out.Len())
	err := c.writePage(c.out, format.Plain, &format.PageHeader{
		Type:                 format.DictionaryPage,
		DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(entries.Values()), Encoding: format.Plain}),
	})
	c.meta.DataPageOffset = int64(c.out.Len())
	c.out.Write(c.pending.Bytes())
	return err
}

// finish returns the chunk's entry in the footer.
func (c *chunkWriter) finish() (format.ColumnChunk, error) {
	if c.useDictionary {
		if err := c.endDictionary(); err != nil {
			return format.ColumnChunk{}, err
		}
	}
	if c.stats != nil {
		c.stats.Values = int(c.meta.NumValues - c.meta.Statistics.NullCount)
		c.stats.setFooterBounds(&c.meta.Statistics)
	}
	return format.ColumnChunk{MetaData: c.meta}, nil
}
