package partition

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/storage/segment"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// GroupBytes is the size at which a group takes no more appends. Much of a broker's work is for each batch.
const GroupBytes = 4 << 20

// A Sequencer is one term's writer. It gives appends their offsets in advance, so that notes can name the indexes of
// their entries, and turns them into batches. After any error it must be dropped: whatever it has sent then either
// counts or does not, and the next term reads which.
//
// One batch is under way at a time, and the next is sent only once that is known to count. Otherwise a batch could be
// lost, another writer's could take its offsets, and the one after it would land just where it expects. More would gain
// little, since a broker takes a connection's next request only when it has answered the last.
//
// A batch is committed when both of these have happened. The leader has answered, which proves that enough replicas
// have it. And it has been read back, which proves that it counts, since the answer does not tell the leader epoch.
type Sequencer struct {
	*State
	id uint64
	// room is how many bytes of entries and notes fit into a batch.
	room int

	batches  []*Batch // sealed and not committed; the first may be under way
	answered bool
	open     group // takes the appends
	// next is the offset that the next record will get, and first was that of the term's first.
	next, first int64
	waiting     int
	committed   wal.Ticket

	// These are as of the last group that was sealed.
	schemaKeys  map[string]bool
	added       int
	sealedEntry int64
}

// A group is appends that count together.
type group struct {
	ticket  wal.Ticket
	entries []entry
	notes   map[string][]byte
	size    int
	// pieces is how many batches precede that of the entries, to carry notes which do not fit beside them.
	pieces    int
	needsSave bool
	isUsed    bool
}

// NewSequencer goes on from a state that has read all of the partition. The id must differ from every other term's.
func NewSequencer(s *State, id uint64, maxEntry int) *Sequencer {
	q := &Sequencer{
		State: s, id: id, room: maxEntry + BatchOverhead - frameBytes, next: s.read, first: s.read,
		open: group{ticket: 1}, schemaKeys: map[string]bool{}, added: s.schemas, sealedEntry: s.lastEntry,
	}
	for key := range s.notes {
		if isSchema(key) {
			q.schemaKeys[key] = true
		}
	}
	return q
}

// noteBytes is more than encoding adds to a note, and than an index in its value can grow by.
const noteBytes = 32

func sizeOf(notes []wal.Note) (size int) {
	for _, n := range notes {
		size += len(n.Key) + len(n.Value) + noteBytes
	}
	return size
}

// Append is as in wal.Log. It may call notes more than once, and the last call counts. An error of check refuses the
// append, and harms nothing else.
func (q *Sequencer) Append(transactions []span.Transaction, unixNano int64, notes func(last uint64) []wal.Note, check func(wal.Note) error) (wal.Ticket, error) {
	size := 0
	for _, t := range transactions {
		size += len(t.Bytes()) + entryBytes
	}
	if size > q.room {
		return 0, fmt.Errorf("an append of %s does not fit into one of the topic's batches", limit.Size(size))
	}
	last := func() uint64 { return uint64(q.next) + uint64(len(transactions)) }
	changes := notes(last())
	for _, n := range changes {
		if err := check(n); err != nil {
			return 0, err
		}
	}
	size += sizeOf(changes)
	if size == 0 {
		return q.latest(), nil
	}
	// Readers find schemas among the saved notes, so an entry must not show before those that it names are saved.
	if q.open.isUsed && (q.open.size+size > min(q.room, GroupBytes) || q.open.needsSave && len(transactions) > 0) {
		q.seal()
		changes = notes(last())
	}
	g := &q.open
	if size > q.room {
		g.pieces = sizeOf(changes)/q.room + 1
		q.next += int64(g.pieces)
		changes = notes(last())
	}
	copied := wire.Buffer(size - sizeOf(changes))
	for _, t := range transactions {
		copied = append(copied[len(copied):], t.Bytes()...)
		g.entries = append(g.entries, entry{copied, unixNano, q.added})
	}
	for _, n := range changes {
		q.setNote(n)
	}
	q.next += int64(len(transactions))
	q.waiting += size
	g.size += size
	g.isUsed = true
	return g.ticket, nil
}

// latest returns the ticket of the last append.
func (q *Sequencer) latest() wal.Ticket {
	if q.open.isUsed {
		return q.open.ticket
	}
	return q.open.ticket - 1
}

// Claim makes sure of a batch, even if nothing is appended. Once that is committed, the state is known to be the log's
// latest, and nothing more of an earlier term can count.
func (q *Sequencer) Claim() wal.Ticket {
	q.open.isUsed = true
	return q.open.ticket
}

func (q *Sequencer) setNote(n wal.Note) {
	g := &q.open
	if g.notes == nil {
		g.notes = map[string][]byte{}
	}
	g.notes[n.Key] = n.Value
	g.needsSave = g.needsSave || n.Key == txlog.NameNote || isSchema(n.Key) && n.Value != nil
}

// seal turns the open group into batches.
func (q *Sequencer) seal() {
	g := q.open
	q.open = group{ticket: g.ticket + 1}
	var notes []byte
	for _, key := range slices.Sorted(maps.Keys(g.notes)) {
		notes = segment.AppendNote(notes, key, g.notes[key])
		if g.notes[key] == nil {
			delete(q.schemaKeys, key)
		} else if isSchema(key) && !q.schemaKeys[key] {
			q.schemaKeys[key] = true
			q.added++
		}
	}
	first := q.next - int64(len(g.entries)+g.pieces)
	for i := range int64(g.pieces) {
		piece := notes[:min(q.room, len(notes))]
		q.add(Batch{Offset: first + i, notes: piece, back: i, ticket: g.ticket - 1})
		notes = notes[len(piece):]
	}
	last := Batch{Offset: first + int64(g.pieces), entries: g.entries, notes: notes, isLast: true, size: g.size, ticket: g.ticket, NeedsSave: g.needsSave}
	if g.pieces > 0 {
		last.back = q.next - first
	}
	q.add(last)
	q.next++
}

func (q *Sequencer) add(b Batch) {
	b.writer, b.sent, b.entryBefore = q.id, b.Offset-q.first, q.sealedEntry
	if len(b.entries) > 0 {
		q.sealedEntry = b.End() - 1
	}
	q.batches = append(q.batches, &b)
}

// Waiting returns about how many bytes have been appended and are not committed.
func (q *Sequencer) Waiting() int { return q.waiting }

// Committed returns the ticket up to which appends may be acknowledged.
func (q *Sequencer) Committed() wal.Ticket { return q.committed }

// Head returns the batch to send, or nil if there is none. It may be sent any number of times, each under a leader epoch
// in which the partition is known to have all that the state has read.
func (q *Sequencer) Head() *Batch {
	if len(q.batches) == 0 && q.open.isUsed {
		q.seal()
	}
	if len(q.batches) == 0 {
		return nil
	}
	return q.batches[0]
}

// ErrOvertaken means that the partition has records which the term has not put there.
var ErrOvertaken = errors.New("another daemon or program has written to the topic, or its leader has changed under a batch")

// Answered takes the offset at which the leader says that it has appended and replicated the head.
func (q *Sequencer) Answered(offset int64) error {
	if want := q.batches[0].Offset; offset != want {
		return fmt.Errorf("a batch has landed at offset %d instead of %d: %w", offset, want, ErrOvertaken)
	}
	q.answered = true
	return nil
}

// ReadBack takes the records that follow those it has read, and the offset after them. They must be the head.
func (q *Sequencer) ReadBack(records []*kgo.Record, next int64) error {
	if next == q.read {
		return nil
	}
	// Kafka keeps a batch together, so its last record speaks for all.
	var last Record
	if len(q.batches) > 0 && len(records) > 0 && next == q.batches[0].End() {
		last, _ = Parse(records[len(records)-1]) // another program's record is of no kind
	}
	if last.Kind != Notes || last.writer != q.id {
		return fmt.Errorf("offset %d is not as expected: %w", q.read, ErrOvertaken)
	}
	if err := q.apply(last); err != nil {
		return err
	}
	q.advance(next)
	return nil
}

// HasReadHead reports whether a batch has been read back and is not yet committed.
func (q *Sequencer) HasReadHead() bool { return len(q.batches) > 0 && q.read == q.batches[0].End() }

// HasLanded reports whether the head has been both answered and read back.
func (q *Sequencer) HasLanded() bool { return q.answered && q.HasReadHead() }

// Commit ends a head that has landed, and whose notes have been saved if it needs that.
func (q *Sequencer) Commit() {
	b := q.batches[0]
	q.batches[0] = nil
	q.batches, q.answered = q.batches[1:], false
	q.committed, q.waiting = b.ticket, q.waiting-b.size
}

// LastEntry returns the index of the last entry that has been sealed into a batch, or a higher one.
func (q *Sequencer) LastEntry() int64 { return q.sealedEntry }
