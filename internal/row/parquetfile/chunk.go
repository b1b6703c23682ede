package parquetfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/rle"

	"github.com/logplayer/logplayer/internal/row/column"
)

// A page is encoded and compressed while it is in the processor's cache.
const (
	pageLevels = 8 << 10
	pageBytes  = 256 << 10
)

var codec = compress.Codecs.Snappy

// A chunk writes the pages of one leaf. They refer to a dictionary for as long as that pays, and are
// plain from then on.
type chunk struct {
	*schema.Column
	meta   *metadata.ColumnChunkMetaDataBuilder
	pages  file.PageWriter
	extent *Extent // nil in an array or map
	levels int

	dictionary        dictionary
	indexing, indexed bool
	// Pages of indexes wait here, since their dictionary must come before them.
	waiting []*file.DataPageV1

	body, packed, compressed []byte
}

func (c *chunk) begin(out *sink, meta *metadata.ColumnChunkMetaDataBuilder) (err error) {
	c.Column, c.meta, c.extent, c.levels, c.waiting = meta.Descr(), meta, nil, 0, nil
	if c.MaxRepetitionLevel() == 0 {
		c.extent = &Extent{Path: c.ColumnPath(), Type: typeOf(c.Column)}
	}
	c.dictionary.reset()
	c.indexing, c.indexed = c.PhysicalType() != parquet.Types.Boolean, false
	c.pages, err = file.NewPageWriter(out, codec, compress.DefaultCompressionLevel, meta, 0, 0, memory.DefaultAllocator, false, nil, nil)
	return err
}

// put adds one page or more.
func (c *chunk) put(leaf column.Leaf) (err error) {
	for err == nil && leaf.Levels() > 0 {
		err = c.putPage(c.cut(&leaf, pageLevels))
	}
	return err
}

// cut takes about so many levels from the front of a leaf. It ends with a row, unless that is very long.
func (c *chunk) cut(rest *column.Leaf, levels int) column.Leaf {
	levels = min(levels, rest.Levels())
	if rest.Rep != nil {
		levels += max(bytes.IndexByte(rest.Rep[levels:min(levels+pageLevels, len(rest.Rep))], 0), 0)
	}
	page, values := column.Leaf{Data: rest.Data}, levels
	page.Def, page.Rep = take(&rest.Def, levels), take(&rest.Rep, levels)
	if page.Def != nil {
		values = bytes.Count(page.Def, []byte{byte(c.MaxDefinitionLevel())})
	}
	page.U32, page.U64 = take(&rest.U32, values), take(&rest.U64, values)
	return page
}

func take[T any](rest *[]T, n int) (front []T) {
	n = min(n, len(*rest))
	front, *rest = (*rest)[:n], (*rest)[n:]
	return front
}

func (c *chunk) putPage(page column.Leaf) error {
	c.levels += page.Levels()
	if c.extent != nil {
		c.extent.Values += page.Values()
	}
	if c.indexing {
		if indexes, pays := c.dictionary.index(&page); pays {
			return c.putIndexes(&page, indexes)
		} else if err := c.endDictionary(); err != nil {
			return err
		}
	}
	c.extent.widen(&page)
	return c.putPlain(page)
}

// putPlain halves a page until its values are within pageBytes, or its second half starts no row.
func (c *chunk) putPlain(page column.Leaf) error {
	if rest := page; page.Levels() > 1 && page.Size() > pageBytes {
		if half := c.cut(&rest, page.Levels()/2); rest.Levels() > 0 {
			return cmp.Or(c.putPlain(half), c.putPlain(rest))
		}
	}
	if err := c.beginBody(&page); err != nil {
		return err
	}
	c.body = appendPlain(c.body, c.PhysicalType(), &page)
	return c.write(c.seal(page.Levels(), parquet.Encodings.Plain))
}

func (c *chunk) beginBody(page *column.Leaf) error {
	c.body = c.body[:0]
	return cmp.Or(c.addLevels(page.Rep, c.MaxRepetitionLevel()), c.addLevels(page.Def, c.MaxDefinitionLevel()))
}

func (c *chunk) addLevels(levels []uint8, highest int16) (err error) {
	if highest > 0 {
		c.packed, err = (&rle.Encoding{BitWidth: bits.Len(uint(highest))}).EncodeLevels(c.packed, levels)
		c.body = append(binary.LittleEndian.AppendUint32(c.body, uint32(len(c.packed))), c.packed...)
	}
	return err
}

func (c *chunk) putIndexes(page *column.Leaf, indexes []int32) (err error) {
	if err := c.beginBody(page); err != nil {
		return err
	}
	width := bits.Len(uint(max(c.dictionary.Values()-1, 1)))
	c.packed, err = (&rle.Encoding{BitWidth: width}).EncodeInt32(c.packed, indexes)
	c.body = append(append(c.body, byte(width)), c.packed...)
	c.waiting = append(c.waiting, c.seal(page.Levels(), parquet.Encodings.RLEDict))
	return err
}

// seal makes a page of the body. The library's own Snappy searches harder, and would be a commit's largest cost.
func (c *chunk) seal(levels int, encoding parquet.Encoding) *file.DataPageV1 {
	c.compressed = s2.EncodeSnappy(c.compressed[:cap(c.compressed)], c.body)
	data := c.compressed
	if c.indexing {
		data = bytes.Clone(data)
	}
	return file.NewDataPageV1(memory.NewBufferBytes(data), int32(levels), encoding, parquet.Encodings.RLE, parquet.Encodings.RLE, int32(len(c.body)))
}

func (c *chunk) write(page *file.DataPageV1) error {
	defer page.Release()
	_, err := c.pages.WriteDataPage(page)
	return err
}

func (c *chunk) endDictionary() error {
	c.indexing, c.indexed = false, c.waiting != nil
	if !c.indexed {
		return nil
	}
	entries := &c.dictionary.Leaf
	c.extent.widen(entries)
	c.packed = appendPlain(c.packed[:0], c.PhysicalType(), entries)
	page := file.NewDictionaryPage(memory.NewBufferBytes(c.packed), int32(entries.Values()), parquet.Encodings.Plain)
	defer page.Release()
	_, err := c.pages.WriteDictionaryPage(page)
	for i := 0; err == nil && i < len(c.waiting); i++ {
		err = c.write(c.waiting[i])
	}
	return err
}

func (c *chunk) finish() error {
	someArePlain := !c.indexing
	if c.indexing {
		if err := c.endDictionary(); err != nil {
			return err
		}
	}
	if c.extent != nil {
		c.meta.SetStats(c.extent.statistics(c.Column, c.levels))
	}
	return c.pages.Close(c.indexed, c.indexed && someArePlain)
}
