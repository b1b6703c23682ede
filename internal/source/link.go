package source

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/logplayer/logplayer/internal/pg"
)

// A link is a replication connection that is streaming. It is taken out of pgconn's hands, so that
// one goroutine can confirm while another reads or waits for the log, and rows are read in place.
type link struct {
	conn net.Conn
	in   *bufio.Reader
}

const linkBuffer = 256 << 10

// dialLink starts the stream of a slot. Its name has only letters, digits and _.
func dialLink(ctx context.Context, url pg.URL, slot string, from LSN) (*link, error) {
	c, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	var taken *pgconn.HijackedConn
	if err = c.conn.PgConn().SyncConn(ctx); err == nil {
		taken, err = c.conn.PgConn().Hijack()
	}
	if err != nil {
		c.close()
		return nil, err
	}
	l := &link{taken.Conn, bufio.NewReaderSize(taken.Conn, linkBuffer)}
	defer context.AfterFunc(ctx, l.close)()
	err = l.send(&pgproto3.Query{String: fmt.Sprintf(
		`START_REPLICATION SLOT "%s" LOGICAL %v (proto_version '1', publication_names '"%[1]s"', messages 'true')`, slot, from)})
	for kind := byte(0); err == nil && kind != 'W'; {
		kind, _, _, err = l.receive()
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *link) close() { _ = l.conn.Close() } // a slot needs no farewell

// hangUp spares the server's log a complaint.
func (l *link) hangUp() {
	_ = l.send(&pgproto3.Terminate{}) // it may have gone already
	l.close()
}

func (l *link) send(m pgproto3.FrontendMessage) error {
	b, err := m.Encode(nil)
	if err == nil {
		err = l.conn.SetWriteDeadline(time.Now().Add(queryTimeout))
	}
	if err == nil {
		_, err = l.conn.Write(b)
	}
	return err
}

// postgresEpoch is where PostgreSQL's clock starts.
var postgresEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// confirm lets the server drop the WAL before an LSN. With ask, it has the server say where it is.
func (l *link) confirm(lsn LSN, ask bool) error {
	b := []byte{'r'}
	for _, n := range []uint64{uint64(lsn), uint64(lsn), uint64(lsn), uint64(time.Since(postgresEpoch).Microseconds())} {
		b = binary.BigEndian.AppendUint64(b, n) // written, flushed, applied, and when
	}
	if b = append(b, 0); ask {
		b[len(b)-1] = 1
	}
	return l.send(&pgproto3.CopyData{Data: b})
}

// drained tells whether the next receive may have to wait.
func (l *link) drained() bool {
	head, _ := l.in.Peek(min(l.in.Buffered(), 5)) // they are there
	return len(head) < 5 || l.in.Buffered() <= int(binary.BigEndian.Uint32(head[1:]))
}

var errStreamEnded = errors.New("PostgreSQL ended the stream, as it does when it shuts down")

// receive returns the next message, which lasts until the next call. Of one over pg.MaxMessage it
// returns only the start.
func (l *link) receive() (kind byte, body []byte, whole bool, err error) {
	head, err := l.take(5)
	if err != nil {
		return 0, nil, false, err
	}
	kind, size := head[0], max(int(binary.BigEndian.Uint32(head[1:]))-4, 0)
	if whole = size <= pg.MaxMessage; whole {
		body, err = l.take(size)
	} else if body, err = l.take(linkBuffer + 1); err == nil {
		_, err = l.in.Discard(size - len(body))
	}
	switch {
	case err != nil:
	case kind == 'E':
		var failure pgproto3.ErrorResponse
		if err = failure.Decode(body); err == nil {
			err = pgconn.ErrorResponseToPgError(&failure)
		}
	case kind == 'c' || kind == 'C':
		err = errStreamEnded
	}
	return kind, body, whole, err
}

func (l *link) take(size int) (b []byte, err error) {
	if size > linkBuffer {
		b = make([]byte, size)
		_, err = io.ReadFull(l.in, b)
	} else if b, err = l.in.Peek(size); err == nil {
		_, err = l.in.Discard(size)
	}
	if err != nil {
		return nil, fmt.Errorf("the stream from PostgreSQL broke: %w", err)
	}
	return b, nil
}
