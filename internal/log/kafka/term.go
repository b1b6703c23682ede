package kafka

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// groupBytes is how much may wait for a commit before appends wait too.
const groupBytes = 8 << 20

// A Term is one daemon's time as the log's writer. It implements writer.Term. Like the embedded log, it ends at its
// first failure, and the next term starts from what Kafka has.
//
// As the only writer, it knows each entry's offset in advance, so notes of the same transaction can refer to the
// entry's index. If an entry lands at another offset, the transaction is not committed.
type Term struct {
	log               *Log
	producer, watcher *kgo.Client
	id                uint64
	maxEntry, maxNote int

	// Once commitAll runs, only its goroutine uses these.
	view     view
	stateEnd int64 // where the next note must land
	revision uint64

	mu             sync.Mutex
	changed        notify.Cond
	cause, failure error // why the term ended, and that error as producers get it
	// These describe what has been committed.
	notes   map[string][]byte
	base    uint64 // as of a moment ago
	end     uint64
	durable wal.Ticket
	// These describe what has not been committed yet. next takes the appends, and the totals also include the group
	// that is being committed.
	next     group
	appended uint64
	schemas  map[string]bool // the keys of their notes
	added    int             // how many schemas have ever been added
	collects bool            // the format is collectingFormat
}

// A group is the appends of one Kafka transaction.
type group struct {
	ticket  wal.Ticket
	entries []*kgo.Record
	last    uint64 // the index of the last of them
	schemas int    // how many had been added by that one
	notes   map[string][]byte
	size    int
}

func (g *group) setNote(key string, value []byte) {
	if g.notes == nil {
		g.notes = map[string][]byte{}
	}
	g.notes[key] = value
	g.size += len(key) + len(value)
}

func (g *group) empty() bool { return g.entries == nil && g.notes == nil }

// begin starts a term. It fences every earlier writer, and then loads the state that they left.
func (l *Log) begin(ctx context.Context) (_ *Term, err error) {
	log, state, err := l.existingTopics(ctx)
	if err != nil {
		return nil, err
	}
	t := &Term{log: l, maxEntry: log.MaxEntry(), maxNote: state.MaxEntry(), next: group{ticket: 1}}
	t.producer, err = l.newClient(
		kgo.TransactionalID(l.URL.writerID()), kgo.TransactionTimeout(commitTimeout), kgo.StopProducerOnDataLossDetected(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(), kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ConcurrentTransactionsBackoff(time.Millisecond),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
			if topic == state.Name {
				return int32(t.maxNote + recordOverhead)
			}
			return int32(t.maxEntry + recordOverhead)
		}))
	if err != nil {
		return nil, err
	}
	t.watcher, err = l.borrowClient()
	if err != nil {
		t.producer.Close()
		return nil, err
	}
	if err := t.load(ctx); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *Term) close() {
	t.producer.Close()
	t.log.returnClient(t.watcher)
}

func (t *Term) load(ctx context.Context) (err error) {
	l := t.log
	// This returns once the last writer's transaction is committed or aborted in both topics.
	if _, _, err := t.producer.ProducerID(ctx); err != nil {
		return fmt.Errorf("cannot take the transactional id %s: %w", l.URL.writerID(), err)
	}
	s, err := l.readState(ctx, t.watcher)
	if err != nil {
		return err
	}
	t.view, t.id = s.log, s.log.logID()
	t.stateEnd, t.notes, t.schemas = s.end, s.notes, s.schemaKeys()
	t.added, t.collects = s.schemasAdded(), string(s.notes[formatNote]) == collectingFormat
	t.base, t.end = uint64(s.log.start), uint64(s.log.end)
	t.appended = t.end
	if t.notes[topicNote] == nil {
		t.next.setNote(formatNote, []byte(firstFormat))
		t.next.setNote(topicNote, hex.AppendEncode(nil, t.view.id[:]))
	}
	if err := t.handleLoss(ctx, s); err != nil {
		return err
	}
	return t.noteEpochs(ctx)
}

func (t *Term) applyNote(key string, value []byte) {
	t.notes[key] = value
	if value == nil {
		delete(t.notes, key)
	}
}

// AwaitRoom returns once the group that takes appends is not full. Callers that are released together may overfill it
// by the size of their appends.
func (t *Term) AwaitRoom(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed.Wait(ctx, &t.mu, func() bool { return t.failure != nil || t.next.size < groupBytes })
}

// Append is as in wal.Log, but never waits, and never finds the log full.
func (t *Term) Append(transactions []span.Transaction, notes func(last uint64) []wal.Note) (wal.Ticket, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure != nil {
		return 0, t.failure
	}
	last, g := t.appended+uint64(len(transactions)), &t.next
	changes := notes(last)
	for _, n := range changes {
		if len(n.Key)+len(n.Value) > t.maxNote {
			return 0, problem.Errorf("the log's note %.300q is over the limit of %s", n.Key, limit.Size(t.maxNote)).
				Fix("Raise max.message.bytes of topic %s", t.log.URL.StateTopic())
		}
	}
	for _, n := range changes {
		g.setNote(n.Key, n.Value)
		t.countSchemas(n)
	}
	now, headers := time.Now().UnixNano(), header{schemas: t.added}.encode()
	for _, each := range transactions {
		g.entries = append(g.entries, encodeEntry(t.log.URL.Topic, each, now, headers))
		g.last, g.schemas = last, t.added
		g.size += len(each.Bytes()) + entryBytes
	}
	t.appended = last
	if g.empty() {
		return g.ticket - 1, nil
	}
	t.changed.Broadcast()
	return g.ticket, nil
}

// countSchemas keeps the number of added schemas, and the notes about it, in step with a note. It needs mu.
func (t *Term) countSchemas(n wal.Note) {
	isSchema := strings.HasPrefix(n.Key, txlog.SchemaNotes)
	switch {
	case isSchema && n.Value == nil:
		delete(t.schemas, n.Key)
		return
	case isSchema && !t.schemas[n.Key]:
		t.schemas[n.Key] = true
		t.added++
	case !t.collects && strings.HasPrefix(n.Key, txlog.UnusedNotes):
		t.collects = true
		t.next.setNote(formatNote, []byte(collectingFormat))
	default:
		return
	}
	if t.collects {
		t.next.setNote(addedNote, numberNote(uint64(t.added)))
	}
}

// entryBytes is charged for each record on top of its value, so that a group of empty entries is bounded too.
const entryBytes = 256

// Sync returns once the appends up to the ticket are committed, and any reader can see their entries.
func (t *Term) Sync(ticket wal.Ticket) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.changed.Wait(context.Background(), &t.mu, func() bool { return t.failure != nil || t.durable >= ticket }) // a commit has a deadline
	if t.durable < ticket {
		return rpc.Standby(fmt.Errorf("what it was committing may or may not be in the log: %w", t.cause))
	}
	return nil
}

// Note returns the committed value of a note, or nil.
func (t *Term) Note(key string) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.notes[key]
}

// Notes returns all committed notes.
func (t *Term) Notes() map[string][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.notes)
}

// Info fills in only the failure, and the log id and index of the base and the end.
func (t *Term) Info() wal.Info {
	t.mu.Lock()
	defer t.mu.Unlock()
	return wal.Info{Base: span.NewPosition(t.id, 0, t.base, 0), End: span.NewPosition(t.id, 0, t.end, 0), Failure: t.failure}
}

// MaxEntry returns the size of the largest transaction that the topic takes.
func (t *Term) MaxEntry() int { return t.maxEntry }

func (t *Term) String() string { return t.log.URL.String() }

// Lost reports whether an index that once had an entry no longer has one, as can happen after an unclean election.
func (t *Term) Lost(ctx context.Context, index uint64) (bool, error) {
	v, err := t.log.currentView(ctx, t.log.URL.Topic)
	offset := int64(index) - 1
	switch {
	case err != nil:
		return false, err
	case offset >= v.end:
		return true, nil
	case offset < v.start:
		return false, nil
	}
	records, _, err := v.fetch(ctx, t.log.shared, offset)
	if err != nil {
		return false, err
	}
	return len(records) == 0 || records[0].Offset != offset, nil
}

func (t *Term) fail(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cause = cmp.Or(t.cause, cause)
	t.failure = rpc.Standby(t.cause)
	t.changed.Broadcast()
}

var errLimitChanged = errors.New("a topic's max.message.bytes has changed")

// watchTopics follows the log's base. It fails once a topic's size limit differs from the one that the term started with.
func (t *Term) watchTopics(ctx context.Context) error {
	for {
		if err := retry.Sleep(ctx, configPollInterval, nil); err != nil {
			return err
		}
		if log, state, err := t.log.Topics(ctx); err == nil && (log.MaxEntry() != t.maxEntry || state.MaxEntry() != t.maxNote) {
			return errLimitChanged
		}
		t.updateBase(ctx)
	}
}

// updateBase leaves the base as it is if Kafka does not answer, which only delays the collection of schemas.
func (t *Term) updateBase(ctx context.Context) {
	v, err := t.log.currentView(ctx, t.log.URL.Topic)
	if err != nil || v.logID() != t.id {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.base = uint64(v.start)
}
