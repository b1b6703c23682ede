package mqtt

import (
	"encoding/binary"

	"github.com/logplayer/logplayer/internal/ingest/message"
)

// A reader takes MQTT's data types from the front of some bytes. After its first error it has nothing left and returns
// zeros, so that its user checks only once.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(code reason, format string, args ...any) {
	if r.err == nil {
		r.rest, r.err = nil, refuse(code, format, args...)
	}
}

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail(malformed, "it ends in the middle of a field")
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) number(size int) (n uint64) {
	for _, b := range r.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *reader) uint8() uint8   { return uint8(r.number(1)) }
func (r *reader) uint16() uint16 { return uint16(r.number(2)) }
func (r *reader) uint32() uint32 { return uint32(r.number(4)) }

const maxVarintBytes = 4

func (r *reader) varint() int {
	n, size := binary.Uvarint(r.rest[:min(len(r.rest), maxVarintBytes)])
	if size <= 0 {
		r.fail(malformed, "a length is cut off, or has more than four bytes")
		return 0
	}
	r.take(size)
	return int(n)
}

func (r *reader) binary() []byte { return r.take(int(r.uint16())) }

func (r *reader) text() []byte {
	text := r.binary()
	if !message.IsText(text) {
		r.fail(malformed, "a string is not UTF-8, or has a null character")
		return nil
	}
	return text
}

// end returns the first error.
func (r *reader) end() error {
	if len(r.rest) > 0 {
		r.fail(malformed, "%d bytes follow its last field", len(r.rest))
	}
	return r.err
}

func appendBinary[T string | []byte](out []byte, b T) []byte {
	return append(binary.BigEndian.AppendUint16(out, uint16(len(b))), b...)
}

func appendWithVarint(out, b []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(b))), b...)
}
