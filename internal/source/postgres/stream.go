package postgres

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pglogrepl"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

const (
	confirmEvery = time.Second
	// While only other tables are busy, an empty entry moves the slot on this often, or this far.
	quietEvery = 5 * time.Second
	quietBytes = 64 << 20
	// askEvery is how often the server is asked where it is, while somebody waits for that.
	askEvery = 10 * time.Millisecond
)

// A stream reads the slot into the log.
type stream struct {
	*session
	replication *replication

	// overlap is nil once the server has shown that it has the log's history. Until then nothing is
	// confirmed, since the slot's place is the evidence.
	overlap *overlap
	trusted atomic.Bool

	seen     LSN // the server has sent all that commits before it
	storedAt time.Time
	// Within a transaction: how many changes have come, and how many of them the log had before.
	open           bool
	current        transactionMark
	changes, known uint64
	mutations      []span.Mutation // of one change; kept, so that a change allocates nothing
	transaction    uint64          // its id
	origin         span.Origin     // of the present change, but for its old row
	oldRow         []byte          // kept, like mutations
	isVisible      bool            // the catalog shows it, or has been waited for long enough
	described      *relation       // that of the last message, if it was a description
	old, new       tuple
	outbox         *span.Selector // of prefixes; nil takes none
}

func (s *session) openStream(ctx context.Context) (*stream, error) {
	st := &stream{session: s, seen: s.appendedTo(), storedAt: time.Now()}
	if len(s.Outbox) > 0 {
		selector, _ := span.NewSelector(s.Outbox, 0, 0) // the config has checked the patterns
		st.outbox = &selector
	}
	err := whileInUse(ctx, func() (err error) {
		st.replication, err = startReplication(ctx, s.URL, s.Slot)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Nobody else can move the slot from here on.
	place, err := s.checkSlot(ctx)
	if err != nil {
		st.replication.terminate()
		return nil, err
	}
	st.overlap = newOverlap(place, s.appendedTo(), s.history.Last)
	return st, nil
}

// leaveOverlap is called once the server has sent all that the log had already.
func (st *stream) leaveOverlap() error {
	if st.overlap.awaited {
		return st.otherHistory(st.overlap.last.LSN)
	}
	st.overlap = nil
	st.trusted.Store(true)
	st.feed.Hurry().Ring()
	st.feed.Connected()
	return nil
}

func (st *stream) otherHistory(at LSN) error {
	return connector.LastingBreakf("the server's WAL at %v is not what the log has read there: it was restored from an earlier copy, "+
		"so targets may have rows that it lacks, and lack rows that it has", at)
}

// run follows the stream until something fails.
func (st *stream) run(ctx context.Context) error {
	defer st.replication.terminate()
	group, running := errgroup.WithContext(ctx)
	defer context.AfterFunc(running, func() { _ = st.replication.conn.SetReadDeadline(time.Now()) })()
	group.Go(func() error { return st.keepConfirming(running) })
	group.Go(func() error { return st.read(running) })
	err := group.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// keepConfirming tells the server what is durable, and nothing more.
func (st *stream) keepConfirming(ctx context.Context) error {
	for due := time.Now(); ; {
		durable, wanted := st.durable()
		urgent := wanted > durable
		if !st.trusted.Load() {
			durable, urgent = 0, true
		}
		// If every reply asked the server for a keepalive, the two would never stop answering each other.
		ask := !time.Now().Before(due)
		if err := st.replication.confirm(durable, ask || urgent); err != nil {
			return err
		}
		if ask {
			due = time.Now().Add(confirmEvery)
		}
		wait := time.Until(due)
		if urgent {
			wait = askEvery
		}
		if err := retry.Sleep(ctx, wait, st.feed.Hurry()); err != nil {
			return err
		}
	}
}

var errMalformed = errors.New("PostgreSQL sent a malformed message")

func (st *stream) read(ctx context.Context) error {
	const dataHead, keepaliveSize = pg.XLogDataHead, 18
	for {
		if st.replication.Drained() {
			if err := st.feed.Flush(ctx); err != nil {
				return err
			}
		}
		kind, body, whole, err := st.replication.receive()
		switch code := pg.Code(err); {
		case code == undefinedObject || strings.HasPrefix(code, dataException): // each try would meet it again
			err = connector.Break{Cause: fmt.Errorf("PostgreSQL cannot decode its WAL after %v: %w", st.seen, pg.Plain(err))}
		case err != nil || kind != 'd':
		case len(body) > dataHead && body[0] == pglogrepl.XLogDataByteID:
			st.origin.Offset = binary.BigEndian.Uint64(body[1:])
			err = st.handleMessage(ctx, body[dataHead:], whole)
		case len(body) == keepaliveSize && body[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
			err = st.keepalive(ctx, LSN(binary.BigEndian.Uint64(body[1:])), body[keepaliveSize-1] != 0)
		default:
			err = errMalformed
		}
		if err != nil {
			return err
		}
	}
}

// keepalive handles a message that says how far the server has read. A server that shuts down asks for an answer
// again and again, until all of that is confirmed.
func (st *stream) keepalive(ctx context.Context, lsn LSN, asked bool) error {
	if asked {
		defer st.feed.Hurry().Ring()
	}
	if st.open {
		return nil
	}
	return st.sentUpTo(ctx, lsn, asked)
}

// sentUpTo records, between transactions, that the server has sent all that commits before an LSN.
func (st *stream) sentUpTo(ctx context.Context, lsn LSN, urgent bool) error {
	switch {
	case st.overlap == nil:
	case lsn >= st.overlap.end:
		if err := st.leaveOverlap(); err != nil {
			return err
		}
	default:
		return nil
	}
	st.seen = max(st.seen, lsn)
	stored := st.appendedTo()
	if st.seen == stored {
		st.storedAt = time.Now()
		return nil
	}
	if _, wanted := st.durable(); urgent || stored < wanted && wanted <= st.seen || st.seen-stored > quietBytes || time.Since(st.storedAt) > quietEvery {
		st.storedAt = time.Now()
		return st.advance(ctx, st.seen)
	}
	return nil
}

// handleMessage handles one message of pgoutput.
func (st *stream) handleMessage(ctx context.Context, m []byte, whole bool) error {
	switch pglogrepl.MessageType(m[0]) {
	case pglogrepl.MessageTypeBegin:
		var begin pglogrepl.BeginMessage
		if err := begin.Decode(m[1:]); err != nil {
			return err
		}
		st.origin = span.Origin{Database: st.DatabaseName(), Transaction: uint64(begin.Xid), UnixMicro: begin.CommitTime.UnixMicro()}
		return st.begin(transactionMark{begin.FinalLSN, xxhash.Sum64(m)}, begin.Xid)
	case pglogrepl.MessageTypeCommit:
		var commit pglogrepl.CommitMessage
		if err := commit.Decode(m[1:]); err != nil {
			return err
		}
		return st.end(ctx, commit.TransactionEndLSN)
	case pglogrepl.MessageTypeRelation:
		return st.describe(m[1:])
	case pglogrepl.MessageTypeType, pglogrepl.MessageTypeOrigin:
		return nil
	}
	st.described = nil
	if st.open {
		return st.handleChange(ctx, m, whole)
	}
	// A message outside a transaction is one of its own. Its LSN is where its record ends.
	if pglogrepl.MessageType(m[0]) != pglogrepl.MessageTypeMessage || len(m) < 10 {
		return errMalformed
	}
	lsn := LSN(binary.BigEndian.Uint64(m[2:]))
	if err := st.begin(transactionMark{lsn - 1, xxhash.Sum64(m)}, 0); err != nil {
		return err
	}
	if err := st.handleChange(ctx, m, whole); err != nil {
		return err
	}
	return st.end(ctx, lsn)
}

func (st *stream) begin(sent transactionMark, id uint32) error {
	if o := st.overlap; o != nil {
		resumed := sent.LSN == LSN(st.feed.Checkpoint().Commit) // the log has some of its parts
		if resumed && !o.agrees(sent) {
			return st.otherHistory(sent.LSN)
		}
		if resumed || sent.LSN >= o.end {
			if err := st.leaveOverlap(); err != nil {
				return err
			}
		}
	}
	st.open, st.current, st.changes = true, sent, 0
	st.transaction, st.isVisible = uint64(id), false
	st.known = st.feed.Begin(connector.Offset(sent.LSN), st.transaction)
	return nil
}

// handleChange appends a change, unless an earlier session has. It counts those of every table,
// so that the count does not depend on the config.
func (st *stream) handleChange(ctx context.Context, m []byte, whole bool) (err error) {
	if st.overlap != nil {
		if !st.overlap.agrees(st.current) {
			return st.otherHistory(st.current.LSN)
		}
		return nil
	}
	if st.history.Last != st.current {
		st.setHistory(checkpointDetail{st.history.System, st.history.Timeline, st.current})
	}
	if st.changes >= st.known {
		err = st.change(ctx, m, whole)
	}
	st.changes++
	return err
}

// add appends the mutations of the present change.
func (st *stream) add(ctx context.Context, partition uint32, mutations ...span.Mutation) error {
	st.mutations = append(st.mutations[:0], mutations...)
	return st.feed.AddToPartition(ctx, st.changes, partition, st.mutations)
}

func (st *stream) end(ctx context.Context, lsn LSN) error {
	st.open = false
	if err := st.feed.End(ctx, connector.Offset(lsn)); err != nil {
		return err
	}
	return st.sentUpTo(ctx, lsn, false)
}
