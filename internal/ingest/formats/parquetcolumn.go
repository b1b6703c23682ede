package formats

import (
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/row/parquetpage"
)

// A parquetColumn is a position in the levels and values of one leaf. Its methods panic if the file is damaged.
type parquetColumn struct {
	file     *parquetReader
	path     string
	physical format.Type
	width    int // of each value, unless they are byte arrays
	highest  levels
	spell    func(out, value []byte) ([]byte, error)

	chunk      parquetChunk
	offset     int64 // of the next page
	levelsLeft int64 // in the pages from there
	dictionary func(index uint32) []byte

	// The present page. If isLoaded, level is the next of its levels.
	page, dictionaryPage     []byte
	decodedBytes             int // what the page takes beside its bytes
	inPage                   int
	definitions, repetitions hybridRuns
	nextValue                func() []byte
	level                    levels
	isLoaded                 bool
}

// reserve charges the file's budget. Running out of memory cannot be recovered from, so it comes before each allocation
// whose size the file dictates.
func (p *parquetReader) reserve(size int) {
	p.reserved += size
	if p.reserved > p.memory {
		panic(fmt.Errorf("the Parquet pages that hold one row are %w of %s", ErrTooLarge, limit.Size(p.memory)))
	}
}

// resize returns a buffer of a size, in place of an old one.
func (p *parquetReader) resize(old []byte, size int) []byte {
	if size <= cap(old) {
		return old[:size]
	}
	p.reserve(size - cap(old))
	return make([]byte, size)
}

// open starts the column's chunk of a row group.
func (c *parquetColumn) open(chunk parquetChunk) {
	*c = parquetColumn{
		file: c.file, path: c.path, physical: c.physical, width: c.width, highest: c.highest, spell: c.spell,
		chunk: chunk, offset: parquetpage.ChunkStart(chunk.DictionaryOffset, chunk.DataOffset), levelsLeft: chunk.Levels,
	}
}

// hasLevel loads the next level, and is false at the end of the row group.
func (c *parquetColumn) hasLevel() bool {
	if c.isLoaded {
		return true
	}
	for c.inPage == 0 {
		if c.levelsLeft <= 0 {
			return false
		}
		c.readPage()
	}
	c.level = levels{int(c.definitions.next()), int(c.repetitions.next())}
	c.inPage, c.isLoaded = c.inPage-1, true
	return true
}

func (c *parquetColumn) appendValue(out []byte) ([]byte, error) {
	if c.level.definition != c.highest.definition {
		return out, errParquetLevels
	}
	c.isLoaded = false
	value := c.nextValue()
	if len(value) > limit.Entry {
		return out, errRecordTooLarge
	}
	out, err := c.spell(out, value)
	if err != nil {
		return out, fmt.Errorf("column %.100q: %w", c.path, err)
	}
	return out, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// readHeader reads more until it has the whole header, which statistics can make long.
func (c *parquetColumn) readHeader() (header format.PageHeader) {
	p := c.file
	for size := 256; ; size *= 8 {
		p.packed = p.resize(p.packed, size)
		n, err := p.input.ReadAt(p.packed, c.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			panic(err)
		}
		used, err := parquetpage.DecodeThrift(p.packed[:n], &header)
		if err == nil {
			c.offset += int64(used)
			return header
		} else if n < size || size > limit.Entry/8 {
			panic(fmt.Errorf("a page's header in column %.100q: %w", c.path, err))
		}
	}
}

func (c *parquetColumn) readPage() {
	p, header := c.file, c.readHeader()
	p.pageBytes += len(p.packed) + int(max(header.CompressedPageSize, header.UncompressedPageSize))
	if p.maxPageBytes > 0 && p.pageBytes > p.maxPageBytes {
		panic(fmt.Errorf("the Parquet file's pages are together %w of %s", ErrTooLarge, limit.Size(p.maxPageBytes)))
	}
	p.packed = p.resize(p.packed, int(header.CompressedPageSize))
	c.offset += int64(must(p.input.ReadAt(p.packed, c.offset)))
	buffer := &c.page
	if header.Type == format.DictionaryPage {
		if c.dictionary != nil {
			panic(fmt.Errorf("column %.100q has two dictionaries", c.path))
		}
		buffer = &c.dictionaryPage
	}
	*buffer = p.resize(*buffer, int(header.UncompressedPageSize))
	chunk := parquetpage.Chunk{Codec: c.chunk.Codec, HasRepetitions: c.highest.repetition > 0, HasDefinitions: c.highest.definition > 0}
	page, err := chunk.Unpack(&header, p.packed, *buffer)
	if err != nil {
		panic(fmt.Errorf("column %.100q: %w", c.path, err))
	}
	if header.Type == format.DictionaryPage {
		c.setDictionary()
		return
	}
	c.inPage = page.Count
	if c.inPage < 0 || int64(c.inPage) > c.levelsLeft {
		panic(fmt.Errorf("a page of column %.100q has more values than its row group", c.path))
	}
	c.levelsLeft -= int64(c.inPage)
	c.repetitions = hybridRuns{data: page.Repetitions, width: bits.Len(uint(c.highest.repetition))}
	c.definitions = hybridRuns{data: page.Definitions, width: bits.Len(uint(c.highest.definition))}
	p.reserve(-c.decodedBytes)
	c.decodedBytes = 0
	c.nextValue = func() []byte { // a page of nulls need not have even the start of its encoding
		c.nextValue = c.values(page.Encoding, page.Values)
		return c.nextValue()
	}
}
