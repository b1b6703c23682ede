package binlog

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/zlib"
)

// A cursor reads an event. Once that has proved too short, every read gives zero.
type cursor struct {
	rest    []byte
	isShort bool
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.rest, c.isShort = nil, true
		return nil
	}
	taken := c.rest[:n:n]
	c.rest = c.rest[n:]
	return taken
}

// number reads one of so many bytes, the lowest first.
func (c *cursor) number(size uint64) uint64 { return littleEndian(c.take(size)) }

// packed reads a number whose first byte says how long it is.
func (c *cursor) packed() uint64 {
	switch first := c.number(1); first {
	case 0xfc:
		return c.number(2)
	case 0xfd:
		return c.number(3)
	case 0xfe:
		return c.number(8)
	default:
		return first
	}
}

func littleEndian(b []byte) (n uint64) {
	for i, c := range b {
		n |= uint64(c) << (8 * i)
	}
	return n
}

func bigEndian(b []byte) (n uint64) {
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}

// unpack undoes MariaDB's log_bin_compress.
func unpack(packed []byte) ([]byte, error) {
	c := cursor{rest: packed}
	size := bigEndian(c.take(c.number(1) & 7))
	in, err := zlib.NewReader(bytes.NewReader(c.rest))
	if err != nil {
		return nil, errMalformed
	}
	return io.ReadAll(io.LimitReader(in, int64(size)))
}
