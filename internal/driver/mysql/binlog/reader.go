// Package binlog reads a server's binary log, a whole transaction at a time.
//
// It decodes rows itself, since go-mysql's decoder builds Go values, which costs most of a source's time and loses the
// exact form of JSON.
package binlog

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/logplayer/logplayer/internal/driver/mysql"
)

// A Position is a place between two events of one server.
type Position struct {
	File string `json:"file"`
	Pos  uint64 `json:"pos"`
}

// Order returns a number that rises with the position.
func (p Position) Order() uint64 {
	const posBits = 38
	number, _ := strconv.ParseUint(p.File[strings.LastIndexByte(p.File, '.')+1:], 10, 64) // the zero Position comes first
	return number<<posBits | p.Pos
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Pos) }

// A Mark tells one event of a file from whatever a restored server may have written in its place. The zero Mark is none.
type Mark struct {
	Pos  uint64 `json:"pos"`
	Hash uint64 `json:"hash"`
}

// ErrOtherHistory means that the server does not have the marked event.
var ErrOtherHistory = errors.New("the server's binlog is not the one that was read")

// A Reader has a connection to itself.
type Reader struct {
	// Scratch returns a nameless file for a large transaction.
	Scratch func() (*os.File, error)

	conn         *mysql.Conn
	packet       []byte
	hasChecksums bool
	at           Position
	// These are of the start: the event to expect first, and the position before which all is passed over.
	mark  Mark
	after uint64
	open  *Group
}

const (
	headerBytes = 19
	// A server that has nothing to send still speaks every second.
	silence    = 30 * time.Second
	keptBuffer = 1 << 20
)

// FromPosition starts after a position. A mark before it, in the same file, is checked first.
func FromPosition(ctx context.Context, conn *mysql.Conn, p Position, mark Mark) (*Reader, error) {
	r, from := &Reader{conn: conn, mark: mark, after: p.Order()}, p.Pos
	if mark != (Mark{}) {
		from = mark.Pos
	}
	if from > math.MaxUint32 {
		return nil, fmt.Errorf("no server can start at %v, which is past 4 GiB", p)
	}
	return r, r.start(ctx, "", dumpCommand(p.File, uint32(from)))
}

// FromGTIDs starts with the first transaction that a set lacks.
func FromGTIDs(ctx context.Context, conn *mysql.Conn, set GTIDSet) (*Reader, error) {
	r := &Reader{conn: conn}
	if conn.IsMariaDB {
		return r, r.start(ctx, ", @slave_gtid_strict_mode = 1, @slave_connect_state = "+mysql.Literal(set.String()), dumpCommand("", 0))
	}
	const throughGTIDs = 4
	encoded := set.fold().Encode()
	command := binary.LittleEndian.AppendUint16([]byte{wire.COM_BINLOG_DUMP_GTID}, throughGTIDs)
	command = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(command, replicaID()), 0)
	command = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(command, 4), uint32(len(encoded)))
	return r, r.start(ctx, "", append(command, encoded...))
}

// replicaID is random, since a server ends the older of two readers that have the same.
func replicaID() uint32 { return 1<<30 + rand.Uint32N(1<<30) }

func dumpCommand(file string, pos uint32) []byte {
	command := binary.LittleEndian.AppendUint32([]byte{wire.COM_BINLOG_DUMP}, pos)
	return append(binary.LittleEndian.AppendUint32(append(command, 0, 0), replicaID()), file...)
}

// start returns once the server has said in which file it begins.
func (r *Reader) start(ctx context.Context, settings string, command []byte) error {
	err := r.conn.Exec(ctx, `SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,
		@master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000`+settings)
	if err != nil {
		return err
	}
	r.conn.LimitSilence(silence)
	return r.conn.During(ctx, func() error {
		r.conn.ResetSequence()
		err := r.conn.WritePacket(append(make([]byte, 4), command...))
		for err == nil && r.at.File == "" {
			_, err = r.step()
		}
		return err
	})
}

// At returns the position after the last event.
func (r *Reader) At() Position { return r.at }

// Each calls f with each group until something fails, and leaves it to f to close that.
func (r *Reader) Each(ctx context.Context, f func(*Group) error) error {
	defer func() { r.open.Close() }()
	return r.conn.During(ctx, func() error {
		for {
			g, err := r.step()
			if g != nil {
				err = f(g)
			}
			if err != nil {
				return err
			}
		}
	})
}

type header struct {
	kind   replication.EventType
	time   uint32
	server uint32
	end    uint32
	flags  uint16
	size   uint64
}

func readHeader(b []byte) header {
	le := binary.LittleEndian
	return header{replication.EventType(b[4]), le.Uint32(b), le.Uint32(b[5:]), le.Uint32(b[13:]), le.Uint16(b[17:]), uint64(le.Uint32(b[9:]))}
}

var errMalformed = errors.New("the server has sent a malformed binlog event")

// read returns an event's body, which lasts until the next call.
func (r *Reader) read() (h header, body []byte, err error) {
	if cap(r.packet) > keptBuffer {
		r.packet = nil
	}
	r.packet, err = r.conn.ReadPacketReuseMem(r.packet[:0])
	switch {
	case err != nil:
		return h, nil, err
	case len(r.packet) > 0 && r.packet[0] == wire.ERR_HEADER:
		return h, nil, mysql.Plain(r.conn.HandleErrorPacket(r.packet))
	case len(r.packet) <= headerBytes || r.packet[0] != wire.OK_HEADER:
		return h, nil, mysql.ErrConnection // a server that shuts down ends the stream
	}
	event := r.packet[1:]
	h, body = readHeader(event), event[headerBytes:]
	if h.kind == replication.FORMAT_DESCRIPTION_EVENT && len(body) >= 5 {
		r.hasChecksums = body[len(body)-5] == byte(replication.BINLOG_CHECKSUM_ALG_CRC32)
	} else if end := len(event) - crc32.Size; r.hasChecksums {
		if end < headerBytes || crc32.ChecksumIEEE(event[:end]) != binary.LittleEndian.Uint32(event[end:]) {
			return h, nil, fmt.Errorf("the binlog event after %v does not match its checksum", r.at)
		}
		body = event[headerBytes:end]
	}
	return h, body, nil
}

// step reads one event, and returns the group that it ends, if any.
func (r *Reader) step() (*Group, error) {
	h, body, err := r.read()
	if r.mark != (Mark{}) && mysql.Code(err) == wire.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return nil, fmt.Errorf("%w: %w", ErrOtherHistory, err)
	} else if err != nil {
		return nil, err
	}
	switch {
	case h.kind == replication.ROTATE_EVENT && len(body) > 8:
		r.open.Close() // a crash has cut it short, so it never committed
		r.open, r.at = nil, Position{string(body[8:]), binary.LittleEndian.Uint64(body)}
		return nil, nil
	case h.kind == replication.HEARTBEAT_EVENT:
		if r.open != nil || r.mark != (Mark{}) || string(body) != r.at.File {
			return nil, nil
		}
		r.at.Pos = max(r.at.Pos, uint64(h.end))
		return &Group{Begin: r.at, End: r.at}, nil
	case h.kind == replication.FORMAT_DESCRIPTION_EVENT, h.flags&replication.LOG_EVENT_ARTIFICIAL_F != 0:
		return nil, nil
	}
	begin := r.advance(h)
	markOf := func() Mark { return Mark{begin.Pos, xxhash.Sum64(body) + uint64(h.time)} }
	if r.mark != (Mark{}) && r.mark != markOf() {
		return nil, ErrOtherHistory
	}
	r.mark = Mark{}
	if r.after != 0 && r.at.Order() <= r.after {
		return nil, nil
	}
	r.after = 0
	if isGTID(h.kind) || r.open == nil {
		r.open.Close()
		r.open = &Group{Begin: begin, events: spool{create: r.Scratch}}
	}
	hasEnded, err := r.open.add(h, body)
	if !hasEnded || err != nil {
		return nil, err
	}
	g := r.open
	r.open, g.End, g.Mark, g.Time = nil, r.at, markOf(), h.time
	return g, nil
}

// advance moves past an event, and returns where that begins. An event's own end has 32 bits, and a recent MariaDB leaves
// it out within a transaction.
func (r *Reader) advance(h header) Position {
	end := r.at.Pos&^math.MaxUint32 | uint64(h.end)
	if h.end == 0 {
		end = r.at.Pos + h.size
	} else if end+1<<31 < r.at.Pos {
		end += 1 << 32
	}
	r.at.Pos = end
	return Position{r.at.File, end - min(h.size, end)}
}
