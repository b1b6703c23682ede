package formats

import (
	"cmp"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Compression is that of a whole file or body. The empty one is none.
type Compression string

// compressionsByName has both file extensions and the values of Content-Encoding.
var compressionsByName = map[string]Compression{
	"gz": "gzip", "gzip": "gzip", "x-gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bzip2", "bzip2": "bzip2",
	"lz4": "lz4", "br": "brotli", "deflate": "zlib",
}

// Decompress returns the plain bytes of input, and a function to call when they have been read. Memory is as in
// Options. No goroutine but the caller's reads the input.
func (c Compression) Decompress(input io.Reader, memory int) (plain io.Reader, release func(), err error) {
	release = func() {}
	switch c {
	case "":
		return input, release, nil
	case "gzip":
		plain, err = gzip.NewReader(input)
	case "zlib":
		plain, err = zlib.NewReader(input)
	case "zstd":
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(uint64(cmp.Or(memory, defaultMemory)/2)))
		plain, release = decoder, decoder.Close
	case "bzip2":
		plain = bzip2.NewReader(input)
	case "lz4":
		plain = lz4.NewReader(input)
	case "brotli":
		plain = brotli.NewReader(input)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("it is not %s: %w", c, unexpected(err))
	}
	return decompressor{plain, c}, release, nil
}

// A decompressor names its compression in errors.
type decompressor struct {
	plain       io.Reader
	compression Compression
}

func (d decompressor) Read(b []byte) (int, error) {
	n, err := d.plain.Read(b)
	if err != nil && err != io.EOF { //nolint:errorlint // lz4 wraps io.EOF for input that is cut off
		err = fmt.Errorf("cannot unpack it as %s: %w", d.compression, unexpected(err))
	}
	return n, err
}

// unexpected keeps input that is cut off from passing for input that has ended.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
