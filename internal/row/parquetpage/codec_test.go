package parquetpage

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestHadoopLZ4IsRead(t *testing.T) {
	text := bytes.Repeat([]byte("some text "), 50)
	block := make([]byte, lz4.CompressBlockBound(len(text)))
	block = block[:check.Must(lz4.CompressBlock(text, block, nil))]
	length := func(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
	block = slices.Concat(length(len(block)), block)
	frames := slices.Concat(length(2*len(text)), block, block, length(len(text)), block)
	plain := make([]byte, 3*len(text))
	check.OK(t, decompress(format.Lz4, frames, plain))
	check.Equal(t, plain, bytes.Repeat(text, 3))
}
