package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/driver/mysql"
)

// A Group is a transaction, a statement that commits by itself, or a stretch of the binlog with neither. It has no events
// that were rolled back. It must be closed.
type Group struct {
	Begin, End Position
	// Mark is that of its last event, and Time that event's in Unix seconds. A stretch with no event has neither.
	Mark Mark
	Time uint32
	// IsTransaction holds for a statement too. The GTID of MySQL's is zero while gtid_mode is off.
	IsTransaction bool
	GTID          GTID
	// Previous is set at the start of a file of MySQL's, to all that earlier files have.
	Previous *string
	// Prepares is the id of an XA transaction whose events count only once a later group commits it.
	Prepares, Commits, RollsBack string

	events     spool
	isBegun    bool
	xid        string
	savepoints map[string]int64
}

// An Event is a table's map, rows or a statement. Its body lasts for one call.
type Event struct {
	Kind replication.EventType
	Body []byte
}

// Each calls f with each event.
func (g *Group) Each(f func(Event) error) error { return g.events.each(f) }

// Size returns the bytes of its events.
func (g *Group) Size() int64 { return g.events.size() }

// Close may be called on nil.
func (g *Group) Close() {
	if g != nil {
		g.events.close()
	}
}

func isGTID(kind replication.EventType) bool {
	return kind == replication.GTID_EVENT || kind == replication.ANONYMOUS_GTID_EVENT || kind == replication.GTID_TAGGED_LOG_EVENT || kind == replication.MARIADB_GTID_EVENT
}

// withoutRows are the kinds of event that change no row.
var withoutRows = []replication.EventType{
	replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.ROWS_QUERY_EVENT, replication.STOP_EVENT, replication.IGNORABLE_EVENT,
	replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
	replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
	replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
	replication.MARIADB_BINLOG_CHECKPOINT_EVENT, replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT,
}

// add takes the group's next event.
func (g *Group) add(h header, body []byte) (hasEnded bool, err error) {
	e := Event{h.kind, body}
	switch {
	case h.kind == replication.TABLE_MAP_EVENT, e.HasRows():
		return false, g.events.add(e)
	case isGTID(h.kind):
		g.IsTransaction = true
		g.GTID, g.isBegun, err = parseGTID(h, body)
		return false, err
	case h.kind == replication.XID_EVENT:
		return true, nil
	case e.HasStatement():
		return g.addStatement(e)
	case h.kind == replication.XA_PREPARE_LOG_EVENT:
		if isOnePhase := len(body) > 0 && body[0] != 0; !isOnePhase {
			g.Prepares = g.xid
		}
		return true, nil
	case h.kind == replication.TRANSACTION_PAYLOAD_EVENT:
		return g.addPayload(body)
	case h.kind == replication.INCIDENT_EVENT:
		return !g.isBegun, g.events.add(e)
	case h.kind == replication.PREVIOUS_GTIDS_EVENT:
		set, err := wire.DecodeMysqlGTIDSet(body)
		if err == nil {
			g.Previous = new(set.String())
		}
		return true, err
	case slices.Contains(withoutRows, h.kind), h.flags&replication.LOG_EVENT_IGNORABLE_F != 0:
		return !g.IsTransaction, nil
	}
	return false, fmt.Errorf("the binlog has an event of the type %d after %v, which this release cannot read", h.kind, g.Begin)
}

func (g *Group) addStatement(e Event) (hasEnded bool, err error) {
	s, err := e.Statement()
	if err != nil {
		return false, err
	}
	// The server writes these itself, and always in this form.
	verb, rest, _ := strings.Cut(s.Text, " ")
	step, xid, _ := strings.Cut(rest, " ")
	switch {
	case s.Text == "BEGIN", verb == "XA" && step == "START":
		g.isBegun = true
	case s.Text == "COMMIT":
		return true, nil
	case s.Text == "ROLLBACK":
		g.events.truncate(0)
		return true, nil
	case verb == "XA" && step == "END":
		g.xid = xid
	case verb == "XA" && step == "COMMIT":
		g.Commits = xid
		return true, nil
	case verb == "XA" && step == "ROLLBACK":
		g.RollsBack = xid
		return true, nil
	case verb == "SAVEPOINT":
		if g.savepoints == nil {
			g.savepoints = map[string]int64{}
		}
		g.savepoints[savepointName(rest)] = g.events.size()
	case verb == "ROLLBACK" && step == "TO":
		g.events.truncate(g.savepoints[savepointName(xid)]) // one from before the first change is not logged
	default:
		return !g.isBegun, g.events.add(e)
	}
	return false, nil
}

func savepointName(text string) string {
	if tokens := (mysql.Syntax{ANSIQuotes: true}).Tokens(text, 1); len(tokens) > 0 {
		return string(sqlrow.AppendFolded(nil, []byte(tokens[0].Text))) // the server ignores accents too
	}
	return ""
}

// addPayload takes the events of a transaction that MySQL has compressed.
func (g *Group) addPayload(body []byte) (hasEnded bool, err error) {
	const endOfFields, compressionField, none = 0, 2, 255
	c, isPacked := cursor{rest: body}, true
	for field := c.packed(); field != endOfFields; field = c.packed() {
		if value := (cursor{rest: c.take(c.packed())}); field == compressionField {
			isPacked = value.packed() != none
		}
	}
	if c.isShort {
		return false, errMalformed
	}
	var in io.Reader = bytes.NewReader(c.rest)
	if isPacked {
		unpacked, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return false, err
		}
		defer unpacked.Close()
		in = unpacked
	}
	var head [headerBytes]byte
	var event bytes.Buffer
	for !hasEnded && err == nil {
		if _, err := io.ReadFull(in, head[:]); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return false, err
		}
		h := readHeader(head[:])
		event.Reset()
		if _, err := io.CopyN(&event, in, int64(h.size)-headerBytes); err != nil || h.kind == replication.TRANSACTION_PAYLOAD_EVENT {
			return false, errMalformed
		}
		hasEnded, err = g.add(h, event.Bytes())
	}
	return hasEnded, err
}

// A Statement is one that the binlog has as its text.
type Statement struct {
	// Database was its session's default.
	Database, Text string
	Syntax         mysql.Syntax
	// HasFailed means that it may have done only some of what it says.
	HasFailed bool
	// EmptyIsNull is MariaDB's mode EMPTY_STRING_IS_NULL. MySQL has another meaning for its bit.
	EmptyIsNull bool
}

// HasStatement reports whether Statement can read the event.
func (e Event) HasStatement() bool {
	return e.Kind == replication.QUERY_EVENT || e.Kind == replication.MARIADB_QUERY_COMPRESSED_EVENT || e.Kind == replication.EXECUTE_LOAD_QUERY_EVENT
}

// Statement decodes the event.
func (e Event) Statement() (s Statement, err error) {
	c := cursor{rest: e.Body}
	c.take(8) // its thread and its duration
	databaseBytes := c.number(1)
	s.HasFailed = c.number(2) != 0
	variableBytes := c.number(2)
	if e.Kind == replication.EXECUTE_LOAD_QUERY_EVENT {
		c.take(13)
	}
	// The variables start with these two, whose codes are 0 and 1.
	if variables := c.take(variableBytes); len(variables) >= 14 && variables[0] == 0 && variables[5] == 1 {
		mode := binary.LittleEndian.Uint64(variables[6:])
		s.Syntax = mysql.Syntax{ANSIQuotes: mode&(1<<2) != 0, NoBackslashEscapes: mode&(1<<20) != 0}
		s.EmptyIsNull = mode&(1<<32) != 0
	}
	s.Database = string(c.take(databaseBytes))
	c.take(1)
	if c.isShort {
		return s, errMalformed
	}
	if e.Kind == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		c.rest, err = unpack(c.rest)
	}
	s.Text = string(c.rest)
	return s, err
}
