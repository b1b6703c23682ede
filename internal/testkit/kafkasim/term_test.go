package kafkasim

import (
	"errors"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A term takes the steps of kafka.Term and writer.Writer one at a time, around the real state and sequencer.
type term struct {
	*world
	id     int64
	frozen bool
	ended  bool

	saved    map[string][]byte // as read when it took the transactional id
	savesEnd int
	*partition.Sequencer
	epoch  int32
	extent partition.Extent

	head    *partition.Batch // the one that was sent
	claim   wal.Ticket
	claimed bool
	// numbers has each producer's latest, and waiting the entries that are not yet acknowledged.
	numbers map[string]int
	waiting []pending
}

type pending struct {
	entry
	ticket wal.Ticket
}

// A request is a batch in the network. Once it has landed, it waits for its answer.
type request struct {
	from   *term
	batch  *partition.Batch
	bytes  []byte
	landed *stored
}

func (t *term) String() string { return fmt.Sprint("term ", t.id) }

func (t *term) end(why error) {
	t.note(termEnds, t, why)
	t.ended = true
}

func (w *world) newTerm() *term {
	w.termsBegun++
	t := &term{world: w, id: w.termsBegun, saved: w.cluster.saved(), savesEnd: len(w.cluster.saves), numbers: map[string]int{}}
	w.cluster.owner = t
	t.note("%v takes the transactional id", t)
	return t
}

const producerNotes = "producer/"

func (t *term) load() {
	if t.Sequencer != nil {
		return
	}
	c := &t.cluster
	t.epoch, t.extent = c.epoch, c.extent()
	isNew := t.saved[partition.SavedNote] == nil
	state := check.Must(partition.Resume(t.saved, t.extent, uint64(partition.ParseNumber(t.saved[partition.SavedNote]))+1))
	for state.Next() < t.extent.End {
		switch err := state.Read(c.fetch(state.Next(), 1+t.random.IntN(3))); {
		case errors.Is(err, partition.ErrSchemasLost) && (t.savesLost || t.logLost):
			panic(over{}) // an operator must start a new log
		case err != nil && c.owner != t && state.HasPassedGap(): // its notes are older than those saved
			t.end(err)
			return
		case err != nil:
			failf("%v cannot read the log: %v", t, err)
		}
	}
	if state.HasPassedGap() {
		t.acceptGap()
	}
	t.Sequencer = partition.NewSequencer(state, uint64(t.id), maxEntry)
	if isNew && !t.save() {
		return
	}
	var marks []wal.Note
	for _, name := range t.producersEver {
		number, index, isMarked := parseProgress(t.Note(producerNotes + name))
		t.numbers[name] = number
		if !isMarked && t.Lost(producerNotes+name, index) {
			if !t.logLost {
				failf("%v takes producer %s for lost", t, name)
			}
			t.note(producerLost, name)
			marks, isMarked = append(marks, wal.Note{Key: producerNotes + name, Value: []byte(lostMark)}), true
		}
		if isMarked {
			t.replace(name)
		}
	}
	t.appendNotes(marks...)
	t.claim = t.Claim()
}

func anySize(wal.Note) error { return nil }

func (t *term) appendNotes(notes ...wal.Note) {
	check.Must(t.Append(nil, 0, func(uint64) []wal.Note { return notes }, anySize))
}

const lostMark = "lost"

func parseProgress(note []byte) (number int, index uint64, isMarked bool) {
	_, _ = fmt.Sscan(string(note), &number, &index) // a new producer has neither
	return number, index, string(note) == lostMark
}

// write appends a producer's next entries. Their notes may be too large for a batch.
func (t *term) write() {
	if !t.claimed || t.Waiting() > 4*maxEntry {
		return
	}
	name := pick(t.world, t.producers)
	if t.chance(10) {
		t.appendNotes(wal.Note{Key: fmt.Sprint(txlog.SchemaNotes, t.random.IntN(4)), Value: pick(t.world, [][]byte{nil, {1}, {1}})})
	}
	var transactions []span.Transaction
	first, count := t.numbers[name]+1, 1+t.random.IntN(2)
	for n := range count {
		transactions = append(transactions, check.Must(span.NewTransaction(span.Put(name, nil, fmt.Append(nil, first+n)))))
	}
	t.numbers[name] += count
	padding := strings.Repeat(" ", pick(t.world, []int{0, 0, 0, maxEntry, 5 * maxEntry}))
	var index uint64
	ticket := check.Must(t.Append(transactions, 0, func(last uint64) []wal.Note {
		index = last
		return []wal.Note{{Key: producerNotes + name, Value: fmt.Append(nil, t.numbers[name], " ", last, padding)}}
	}, anySize))
	t.waiting = append(t.waiting, pending{entry{index, name, t.numbers[name]}, ticket})
}

// send sends the head, for the first time or as after a timeout.
func (t *term) send() {
	if t.Sequencer == nil || t.head != nil && (t.HasLanded() || !t.chance(10)) {
		return
	}
	t.head = t.Head()
	if t.head != nil {
		bytes := t.head.Encode(nil, t.epoch, partition.Producer{ID: t.id}, t.now)
		t.requests = append(t.requests, &request{from: t, batch: t.head, bytes: bytes})
		if t.chance(t.strayPercent) {
			t.strays = append(t.strays, &request{from: t, batch: t.head, bytes: bytes})
		}
	}
}

func (t *term) hear(r *request) {
	if r.batch != t.head {
		return
	}
	if err := t.Answered(r.landed.offset); err != nil {
		t.end(err)
	}
}

func (t *term) readBack() {
	if t.Sequencer == nil {
		return
	}
	c := &t.cluster
	if t.epoch != c.epoch || t.Next() < c.start {
		extent := c.extent()
		if shared, certain := extent.Shared(t.Next(), t.extent.Epochs); shared != t.Next() || !certain {
			t.end(errors.New("records are gone"))
			return
		}
		t.epoch, t.extent = c.epoch, extent
		t.note(leaderFollowed, t)
	}
	if err := t.ReadBack(c.fetch(t.Next(), 1+t.random.IntN(2))); err != nil {
		t.end(err)
	}
}

func (t *term) commit() {
	if t.head == nil || !t.HasLanded() || t.head.NeedsSave && !t.save() {
		return
	}
	t.Commit()
	t.head = nil
	for ; len(t.waiting) > 0 && t.waiting[0].ticket <= t.Committed(); t.waiting = t.waiting[1:] {
		t.acknowledge(t.waiting[0].entry)
		if t.cluster.owner != t {
			t.note(zombieCommits, t)
		}
	}
	if !t.claimed && t.Committed() >= t.claim && t.save() {
		t.claimed = true
		t.cluster.unnoted = t.cluster.unnoted && t.epoch != t.cluster.epoch
	}
}

func (t *term) keepSaved() {
	if t.claimed && t.chance(20) {
		t.save()
	}
}

func (t *term) save() bool {
	c := &t.cluster
	if c.owner != t || len(c.saves) != t.savesEnd {
		t.end(errors.New("it cannot save"))
		return false
	}
	c.saves = append(c.saves, t.Save(t.extent))
	t.savesEnd++
	t.note("%v saves up to %d", t, t.End())
	return true
}
