package formats

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	apachethrift "github.com/apache/thrift/lib/go/thrift"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/base/limit"
)

// A parquetFooter leaves out the statistics and indexes, which are most of the footer of a large file.
type parquetFooter struct {
	Schema []format.SchemaElement `thrift:"2,required"`
	Rows   int64                  `thrift:"3,required"`
	Groups []parquetGroup         `thrift:"4,required"`
}

type parquetGroup struct {
	Columns []struct {
		Chunk parquetChunk `thrift:"3,required"`
	} `thrift:"1,required"`
	Rows int64 `thrift:"3,required"`
}

type parquetChunk struct {
	Codec            format.CompressionCodec `thrift:"4,required"`
	Levels           int64                   `thrift:"5,required"`
	DataOffset       int64                   `thrift:"9,required"`
	DictionaryOffset int64                   `thrift:"11,optional"`
}

func readParquetFooter(file *io.SectionReader, memory int) (footer parquetFooter, err error) {
	var tail [8]byte
	if _, err := file.ReadAt(tail[:], file.Size()-8); err != nil || string(tail[4:]) != "PAR1" {
		return footer, errors.New("it is not a Parquet file, or it is cut off or encrypted")
	}
	const growth = 32 // of a footer as it is decoded, at worst
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	if size > file.Size()-12 {
		return footer, damagedParquet(errors.New("it is shorter than its footer"))
	} else if size > int64(memory/growth) {
		return footer, fmt.Errorf("the Parquet file's footer is %w of %s", ErrTooLarge, limit.Size(memory/growth))
	}
	data := make([]byte, size)
	if _, err := file.ReadAt(data, file.Size()-8-size); err != nil {
		return footer, err
	}
	if _, err := decodeThrift(data, &footer); err != nil {
		return footer, damagedParquet(fmt.Errorf("its footer: %w", err))
	}
	var rows int64
	for _, group := range footer.Groups {
		rows += group.Rows
	}
	if rows != footer.Rows {
		return footer, damagedParquet(fmt.Errorf("it should have %d rows, but its row groups have %d", footer.Rows, rows))
	}
	return footer, nil
}

// decodeThrift decodes a struct from the front of data, and returns its size. The decoder allocates whatever a list
// claims and recurses to any depth, so Apache's reader, which does neither, walks over the struct first.
func decodeThrift(data []byte, into any) (size int, err error) {
	rest := bytes.NewBuffer(data)
	walker := apachethrift.NewTCompactProtocolConf(&apachethrift.TMemoryBuffer{Buffer: rest}, nil)
	if err := walker.Skip(context.Background(), apachethrift.STRUCT); err != nil {
		return 0, err
	}
	size = len(data) - rest.Len()
	reader := new(thrift.CompactProtocol).NewReaderFromBytes(data[:size]).(thriftReader)
	return size, thrift.NewDecoder(shortLists{reader, size}).Decode(into)
}

// shortLists refuses a list with more items than any writer makes.
type shortLists struct {
	thriftReader
	size int
}

type thriftReader interface {
	thrift.Reader
	// Without Discard, the decoder loses its place when it skips a string.
	Discard(n int) (int, error)
}

func (r shortLists) ReadList() (thrift.List, error) {
	const most = 1 << 17
	list, err := r.thriftReader.ReadList()
	if err == nil && int(list.Size) > min(r.size, most) {
		err = fmt.Errorf("a list of %d items is %w of %d", list.Size, ErrTooLarge, most)
	}
	return list, err
}
