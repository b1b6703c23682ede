package parquetfile

import (
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/s2"
)

// quickSnappy is the library's codec with the encoder that Snappy is known for. Its own searches
// harder, which made it the largest cost of a commit.
type quickSnappy struct{ compress.Codec }

func (quickSnappy) Encode(dst, src []byte) []byte { return s2.EncodeSnappy(dst, src) }

func (q quickSnappy) EncodeLevel(dst, src []byte, _ int) []byte { return q.Encode(dst, src) }

func init() {
	if codec, err := compress.GetCodec(compress.Codecs.Snappy); err == nil {
		compress.RegisterCodec(compress.Codecs.Snappy, quickSnappy{codec})
	}
}
