package parquetpage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// decompress fills out exactly, or fails. It calls the compression libraries directly, because parquet-go's
// wrappers put no limit on their output: for a damaged LZ4 page, the buffer doubles for ever.
func decompress(codec format.CompressionCodec, data, out []byte) error {
	if len(out) == 0 {
		return nil
	}
	decode := decompressors[codec]
	if decode == nil {
		return fmt.Errorf("it is compressed with %v, which LogPlayer does not implement", codec)
	}
	n, err := decode(data, out)
	if err != nil {
		return fmt.Errorf("a page's %v data is damaged: %w", codec, err)
	}
	if n != len(out) {
		return errors.New("a page is not of the size that its header says")
	}
	return nil
}

// Each decompressor writes into out, and returns the decompressed length.
var decompressors = map[format.CompressionCodec]func(data, out []byte) (int, error){
	format.Uncompressed: func(data, out []byte) (int, error) { return copy(out, data), nil },
	format.Snappy:       decodeSnappy,
	format.Gzip:         decodeGzip,
	format.Brotli:       decodeBrotli,
	format.Zstd:         decodeZstd,
	format.Lz4:          decodeHadoopLZ4,
	format.Lz4Raw:       lz4.UncompressBlock,
}

func decodeSnappy(data, out []byte) (int, error) {
	n, err := s2.DecodedLen(data)
	if err == nil && n == len(out) {
		_, err = s2.Decode(out, data)
	}
	return n, err
}

func decodeGzip(data, out []byte) (int, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return 0, err
	}
	return readToEnd(r, out)
}

func decodeBrotli(data, out []byte) (int, error) {
	return readToEnd(brotli.NewReader(bytes.NewReader(data)), out)
}

// readToEnd tries to read past out, since a stream's checksum is only verified at its end.
func readToEnd(r io.Reader, out []byte) (int, error) {
	n, err := io.ReadFull(r, out)
	if err != nil {
		return n, err
	}
	extra, err := io.Copy(io.Discard, io.LimitReader(r, 1))
	return n + int(extra), err
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
})

func decodeZstd(data, out []byte) (int, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return 0, err
	}
	decoded, err := decoder.DecodeAll(data, out[:0:len(out)])
	return copy(out, decoded), err
}

// decodeHadoopLZ4 reads what Spark writes for "lz4". Each frame is its decompressed length and then one or
// more blocks, each after its own length.
func decodeHadoopLZ4(data, out []byte) (written int, err error) {
	for len(data) > 0 {
		frameEnd := written + int(binary.BigEndian.Uint32(Cut(&data, 4)))
		for written < frameEnd {
			size := int(binary.BigEndian.Uint32(Cut(&data, 4)))
			n, err := lz4.UncompressBlock(Cut(&data, size), out[written:])
			if err != nil {
				return 0, err
			}
			written += n
		}
	}
	return written, nil
}
