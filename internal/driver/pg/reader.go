package pg

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/logplayer/logplayer/internal/base/limit"
)

// MaxMessage bounds what is read from a server at once: an old and a new row of 64 MiB, as hex digits.
const MaxMessage = 260 << 20

// XLogDataHead is the size of what comes before a message of pgoutput in a CopyData message.
const XLogDataHead = 25

// A Reader reads a server's messages in place. Unlike pgconn, it can go on after one that is too large.
type Reader struct{ in *bufio.Reader }

// NewReader returns a reader of a connection that pgconn is not reading.
func NewReader(conn io.Reader, buffer int) *Reader { return &Reader{bufio.NewReaderSize(conn, buffer)} }

// Drained reports whether the next Receive may have to wait.
func (r *Reader) Drained() bool {
	head, _ := r.in.Peek(min(r.in.Buffered(), 5)) // they are there
	return len(head) < 5 || r.in.Buffered() <= int(binary.BigEndian.Uint32(head[1:]))
}

// Receive returns the next message, which lasts until the next call. The server's error is returned
// as an error. A message over MaxMessage is not whole: if it has rows, each value is cut short, so that
// the row can still be named. Of any other, only the start is returned.
func (r *Reader) Receive() (kind byte, body []byte, whole bool, err error) {
	head, err := r.take(5)
	if err == nil {
		size := max(int(binary.BigEndian.Uint32(head[1:]))-4, 0)
		kind, whole = head[0], size <= MaxMessage
		if whole {
			body, err = r.take(size)
		} else {
			body, err = abridge(kind, &io.LimitedReader{R: r.in, N: int64(size)})
		}
	}
	if err != nil {
		return 0, nil, false, fmt.Errorf("the connection to PostgreSQL broke: %w", err)
	}
	if kind == 'E' {
		var failure pgproto3.ErrorResponse
		err = failure.Decode(body)
		if err == nil {
			err = pgconn.ErrorResponseToPgError(&failure)
		}
	}
	return kind, body, whole, err
}

func (r *Reader) take(size int) (b []byte, err error) {
	if size > r.in.Size() {
		b = make([]byte, size)
		_, err = io.ReadFull(r.in, b)
		return b, err
	}
	b, err = r.in.Peek(size)
	if err == nil {
		_, err = r.in.Discard(size)
	}
	return b, err
}

// An abridgement is the part of a large message that is kept. After its first error it reads no more.
type abridgement struct {
	in   *io.LimitedReader
	kept []byte
	err  error
}

func abridge(kind byte, message *io.LimitedReader) ([]byte, error) {
	a := abridgement{in: message}
	if kind == 'D' {
		a.values(false)
	} else if change := a.keep(XLogDataHead + 1)[XLogDataHead]; kind == 'd' && hasRows(change) {
		a.keep(4) // the table's oid
		for a.err == nil && message.N > 0 {
			a.keep(1) // whether the row is old or new
			a.values(true)
		}
	} else {
		a.keep(limit.Key)
	}
	a.skip(message.N)
	return a.kept, a.err
}

func hasRows(change byte) bool {
	kind := pglogrepl.MessageType(change)
	return kind == pglogrepl.MessageTypeInsert || kind == pglogrepl.MessageTypeUpdate || kind == pglogrepl.MessageTypeDelete
}

// values keeps the start of each value of a row. In pgoutput a tag comes first, and says whether there is one.
func (a *abridgement) values(tagged bool) {
	for range binary.BigEndian.Uint16(a.keep(2)) {
		if tagged && a.keep(1)[0] != 't' {
			continue
		}
		length := a.keep(4)
		if size := int(int32(binary.BigEndian.Uint32(length))); size > 0 {
			binary.BigEndian.PutUint32(length, uint32(min(size, limit.Key)))
			a.skip(int64(size - len(a.keep(min(size, limit.Key)))))
		}
	}
}

func (a *abridgement) keep(n int) []byte {
	a.kept = append(a.kept, make([]byte, n)...)
	piece := a.kept[len(a.kept)-n:]
	if a.err == nil {
		_, a.err = io.ReadFull(a.in, piece)
	}
	return piece
}

func (a *abridgement) skip(n int64) {
	if a.err == nil {
		_, a.err = io.CopyN(io.Discard, a.in, n)
	}
}
