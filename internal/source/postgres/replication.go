package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A replication is a replication connection that is streaming. It bypasses pgconn, so that
// one goroutine can confirm while another reads or waits for the log, and rows are read in place.
type replication struct {
	*pg.Reader
	conn    net.Conn
	charset pg.Charset
}

const replicationBuffer = 256 << 10

// startReplication starts the stream of a slot, from the slot's own place. Its name has only letters, digits and _.
func startReplication(ctx context.Context, url pg.URL, slot string) (*replication, error) {
	c, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	var taken *pgconn.HijackedConn
	charset := pg.CharsetOf(c.conn.PgConn())
	if charset.Raw() {
		err = c.exec(ctx, charset.Setting())
	}
	if err == nil {
		err = c.conn.PgConn().SyncConn(ctx)
	}
	if err == nil {
		taken, err = c.conn.PgConn().Hijack()
	}
	if err != nil {
		c.close()
		return nil, err
	}
	l := &replication{pg.NewReader(taken.Conn, replicationBuffer), taken.Conn, charset}
	defer context.AfterFunc(ctx, l.close)()
	err = l.send(&pgproto3.Query{String: fmt.Sprintf(
		`START_REPLICATION SLOT "%s" LOGICAL 0/0 (proto_version '1', publication_names '"%[1]s"', messages 'true')`, slot)})
	for kind := byte(0); err == nil && kind != 'W'; {
		kind, _, _, err = l.receive()
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *replication) close() { _ = l.conn.Close() } // the slot is released either way

// terminate ends the session properly, so that the server does not log a lost connection.
func (l *replication) terminate() {
	_ = l.send(&pgproto3.Terminate{}) // it may have gone already
	l.close()
}

func (l *replication) send(m pgproto3.FrontendMessage) error {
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
func (l *replication) confirm(lsn LSN, ask bool) error {
	b := []byte{'r'}
	for _, n := range []uint64{uint64(lsn), uint64(lsn), uint64(lsn), uint64(time.Since(postgresEpoch).Microseconds())} {
		b = binary.BigEndian.AppendUint64(b, n) // written, flushed, applied, and when
	}
	b = append(b, 0)
	if ask {
		b[len(b)-1] = 1
	}
	return l.send(&pgproto3.CopyData{Data: b})
}

var errStreamEnded = errors.New("PostgreSQL ended the stream, as it does when it shuts down")

// receive is Receive, for which the end of the stream is an error.
func (l *replication) receive() (kind byte, body []byte, whole bool, err error) {
	kind, body, whole, err = l.Receive()
	if kind == 'c' || kind == 'C' {
		err = errStreamEnded
	}
	return kind, body, whole, err
}
