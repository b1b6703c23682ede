package formats

import (
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/row/parquetpage"
)

// A parquetFooter leaves out the statistics and indexes, which are most of the footer of a large file.
type parquetFooter struct {
	Schema []format.SchemaElement `thrift:"2,required"`
	Rows   int64                  `thrift:"3,required"`
	Groups []parquetGroup         `thrift:"4,required"`
	// Metadata is the writer's own.
	Metadata []struct {
		Key   string `thrift:"1,required"`
		Value string `thrift:"2,optional"`
	} `thrift:"5,optional"`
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
	read := func(offset, size int64) ([]byte, error) {
		data := make([]byte, size)
		_, err := file.ReadAt(data, offset)
		return data, err
	}
	offset, size, err := parquetpage.FindFooter(file.Size(), read)
	if err != nil {
		return footer, err
	}
	const growth = 32 // of a footer as it is decoded, at worst
	if size > int64(memory/growth) {
		return footer, fmt.Errorf("the Parquet file's footer is %w of %s", ErrTooLarge, limit.Size(memory/growth))
	}
	data, err := read(offset, size)
	if err != nil {
		return footer, err
	}
	if _, err := parquetpage.DecodeThrift(data, &footer); err != nil {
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
