package formats

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"github.com/logplayer/logplayer/internal/base/limit"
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
		chunk: chunk, offset: chunk.DataOffset, levelsLeft: chunk.Levels,
	}
	if chunk.DictionaryOffset > 0 && chunk.DictionaryOffset < chunk.DataOffset {
		c.offset = chunk.DictionaryOffset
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
		used, err := decodeThrift(p.packed[:n], &header)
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
	if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(p.packed) {
		panic(fmt.Errorf("a page of column %.100q does not match its checksum", c.path))
	}
	size := int(header.UncompressedPageSize)
	var repetitions, definitions, values []byte
	var encoding format.Encoding
	switch header.Type {
	case format.DictionaryPage:
		if c.dictionary != nil {
			panic(fmt.Errorf("column %.100q has two dictionaries", c.path))
		}
		c.dictionaryPage = p.resize(nil, size)
		unpackPage(c.chunk.Codec, c.dictionaryPage, p.packed)
		c.setDictionary()
		return
	case format.DataPage:
		v1 := &header.DataPageHeader.V
		c.page = p.resize(c.page, size)
		unpackPage(c.chunk.Codec, c.page, p.packed)
		repetitions, values = cutLevels(c.page[:size:size], c.highest.repetition, v1.RepetitionLevelEncoding)
		definitions, values = cutLevels(values, c.highest.definition, v1.DefinitionLevelEncoding)
		c.inPage, encoding = int(v1.NumValues), v1.Encoding
	case format.DataPageV2: // its levels are never compressed
		v2, codec := &header.DataPageHeaderV2.V, c.chunk.Codec
		if isCompressed, isStated := v2.IsCompressed.Get(); isStated && !isCompressed {
			codec = format.Uncompressed
		}
		c.page = p.resize(c.page, size)
		values = c.page[:size:size]
		repetitions, definitions = cut(&values, int(v2.RepetitionLevelsByteLength)), cut(&values, int(v2.DefinitionLevelsByteLength))
		unpackPage(codec, values, p.packed[copy(c.page, p.packed[:size-len(values)]):])
		c.inPage, encoding = int(v2.NumValues), v2.Encoding
	default:
		return
	}
	if c.inPage < 0 || int64(c.inPage) > c.levelsLeft {
		panic(fmt.Errorf("a page of column %.100q has more values than its row group", c.path))
	}
	c.levelsLeft -= int64(c.inPage)
	c.repetitions = hybridRuns{data: repetitions, width: bits.Len(uint(c.highest.repetition))}
	c.definitions = hybridRuns{data: definitions, width: bits.Len(uint(c.highest.definition))}
	p.reserve(-c.decodedBytes)
	c.decodedBytes = 0
	c.nextValue = func() []byte { // a page of nulls need not have even the start of its encoding
		c.nextValue = c.values(encoding, values)
		return c.nextValue()
	}
}

// cut removes bytes from the front of data.
func cut(data *[]byte, n int) []byte {
	front := (*data)[:n:n]
	*data = (*data)[n:]
	return front
}

func cutPrefixed(data *[]byte) []byte {
	return cut(data, int(binary.LittleEndian.Uint32(cut(data, 4))))
}

func cutLevels(page []byte, highest int, encoding format.Encoding) (runs, rest []byte) {
	if highest == 0 {
		return nil, page
	} else if encoding != format.RLE {
		panic(fmt.Errorf("it has levels in the encoding %v", encoding))
	}
	runs = cutPrefixed(&page)
	return runs, page
}

var zstdPages = sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true)) })

// unpackPage fills the page, whatever size the compressed data claims.
func unpackPage(codec format.CompressionCodec, page, packed []byte) {
	var n int
	switch {
	case len(page) == 0:
	case codec == format.Uncompressed:
		n = copy(page, packed)
	case codec == format.Snappy:
		if must(s2.DecodedLen(packed)) == len(page) {
			n = len(must(s2.Decode(page, packed)))
		}
	case codec == format.Zstd:
		n = copy(page, must(must(zstdPages()).DecodeAll(packed, page[:0:len(page)])))
	case codec == format.Lz4Raw:
		n = must(lz4.UncompressBlock(packed, page))
	case codec == format.Lz4: // Hadoop's frames, each of which has its plain size and then blocks with their own
		length := func() int { return int(binary.BigEndian.Uint32(cut(&packed, 4))) }
		for len(packed) > 0 {
			for end := n + length(); n < end; {
				n += must(lz4.UncompressBlock(cut(&packed, length()), page[n:]))
			}
		}
	case codec == format.Gzip:
		n = must(Compression("gzip").fill(page, packed))
	case codec == format.Brotli:
		n = must(Compression("brotli").fill(page, packed))
	default:
		panic(fmt.Errorf("it is compressed with %v", codec))
	}
	if n != len(page) {
		panic(errors.New("a page is not of the size that its header says"))
	}
}
