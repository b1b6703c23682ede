//go:build kafka

package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// The cost is counted in bytes allocated, which do not depend on the machine's load.
func TestReadingTheStateTakesLinearWork(t *testing.T) {
	cost := func(tables int) float64 {
		topic := fmt.Sprint("state-of-", tables)
		notes := []wal.Note{{Key: txlog.NameNote, Value: []byte("main")}}
		for i := range tables {
			described := &pb.Schema{Table: fmt.Sprint("t", i), Columns: []*pb.Column{{Name: "n", Type: "long"}}}
			schema := check.Must(span.DecodeSchema(check.Must(proto.Marshal(described))))
			notes = append(notes, wal.Note{Key: fmt.Sprintf("%s%016x", txlog.SchemaNotes, schema.ID()), Value: schema.Bytes()},
				wal.Note{Key: fmt.Sprint("producer/p", i), Value: []byte{}})
		}
		term := write(t, open(t, cluster.Addrs(), topic))
		check.OK(t, term.Sync(check.Must(term.Append(nil, func(uint64) []wal.Note { return notes }))))

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		l, began := open(t, cluster.Addrs(), topic), time.Now()
		writer := check.Must(writer.OpenTerm("", write(t, l)))
		tookOver := time.Since(began)
		schemas := check.Must(l.Schemas(t.Context()))
		runtime.ReadMemStats(&after)
		t.Logf("with %d schemas and producers, a takeover took %v and a reader's start %v", tables, tookOver, time.Since(began)-tookOver)
		check.Equal(t, []int{len(writer.Producers()), len(slices.Collect(schemas.All()))}, []int{tables, tables})
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	if usual, tenfold := cost(1000), cost(10_000); tenfold > 20*usual {
		t.Errorf("ten times the state costs %.0f times as much", tenfold/usual)
	}
}

func TestASchemaThatIsNotedTwiceIsNotTakenForALostOne(t *testing.T) {
	l := open(t, cluster.Addrs(), "noted-twice")
	term, entry := write(t, l), check.Must(span.NewTransaction(span.Put("t", nil, nil)))
	note := wal.Note{Key: txlog.SchemaNotes + "0000000000000001", Value: []byte{}}
	check.OK(t, term.Sync(check.Must(term.Append([]span.Transaction{entry}, func(uint64) []wal.Note { return []wal.Note{note, note} }))))
	_, err := l.CheckState(t.Context())
	check.OK(t, err)
}

func put(t *testing.T, term *Term, size int, notes ...wal.Note) (index uint64) {
	entry := check.Must(span.NewTransaction(span.Put("t", nil, make([]byte, size))))
	ticket, err := term.Append([]span.Transaction{entry}, func(last uint64) []wal.Note {
		index = last
		return notes
	})
	check.OK(t, err)
	check.OK(t, term.Sync(ticket))
	return index
}

func indexesRead(t *testing.T, l *Log) (indexes []uint64) {
	d := check.Must(l.Describe(t.Context(), 0))
	for s, err := range l.Read(t.Context(), d.Base, d.End.Index(), nil) {
		for e := range check.Must(s, err).Entries() {
			indexes = append(indexes, e.Index())
		}
	}
	return indexes
}

var named = wal.Note{Key: txlog.NameNote, Value: []byte("main")}

func TestNotesThatWereNeverSavedAreReadFromTheLog(t *testing.T) {
	l := open(t, cluster.Addrs(), "unsaved")
	term, kill := writeUntilKilled(t, l)
	put(t, term, 1, named, wal.Note{Key: "gone", Value: []byte("x")})
	// These are too large to share a batch with their entry, or with each other.
	large := []wal.Note{{Key: "a", Value: bytes.Repeat([]byte("a"), 9<<20)}, {Key: "b", Value: bytes.Repeat([]byte("b"), 9<<20)}, {Key: "gone"}}
	index := put(t, term, limit.Entry-16, large...)
	kill()
	next := write(t, l)
	for _, n := range large {
		check.Equal(t, bytes.Equal(next.Note(n.Key), n.Value), true)
	}
	check.Equal(t, indexesRead(t, l), []uint64{1, index})
}

func TestOfTwoTermsOnlyOneLands(t *testing.T) {
	another := func() *Log { return open(t, cluster.Addrs(), "raced") }
	first := write(t, another())
	index := put(t, first, 1, named)
	zombie := check.Must(another().begin(t.Context())) // it reads nothing back, as if frozen
	defer zombie.close()
	second := write(t, another())
	want := []uint64{index, put(t, second, 1, wal.Note{Key: "by", Value: []byte("second")})}

	entry := check.Must(span.NewTransaction(span.Put("t", nil, nil)))
	check.Must(zombie.Append([]span.Transaction{entry}, func(uint64) []wal.Note { return []wal.Note{{Key: "by", Value: []byte("zombie")}} }))
	check.Error(t, zombie.commitAll(t.Context(), t.Context()), "landed at offset 4 instead of 2")
	check.Error(t, zombie.saver.store(t.Context(), []wal.Note{{Key: "by", Value: []byte("zombie")}}), "cannot save")
	check.Equal(t, string(write(t, another()).Note("by")), "second")
	check.Equal(t, indexesRead(t, another()), want)
}

func TestABatchThatIsSentAgainKeepsItsPlace(t *testing.T) {
	l := open(t, cluster.Addrs(), "resent")
	check.OK(t, l.createTopics(t.Context()))
	term := check.Must(l.begin(t.Context()))
	defer term.close()
	term.sequencer.Claim()
	for range 3 {
		batch := term.sequencer.Head().Encode(nil, term.view.epoch, term.producer, time.Now())
		check.Equal(t, check.Must(term.view.produce(t.Context(), term.client, batch)), 0)
	}
}

func TestAWriterRefusesALogWhoseUnsavedNotesAreDeleted(t *testing.T) {
	l := open(t, cluster.Addrs(), "gap")
	term, kill := writeUntilKilled(t, l)
	mark := wal.Note{Key: txlog.UnusedNotes + "0000000000000001", Value: make([]byte, 8)}
	put(t, term, 1, named, mark)
	end := put(t, term, 1, wal.Note{Key: "lost", Value: []byte("x")}) + 1
	put(t, term, 1, wal.Note{Key: "kept", Value: []byte("x")})
	kill()
	trim(t, l, end)
	for _, l.AcceptStateLoss = range []int{0, 2, 4} {
		_, err := l.begin(t.Context())
		check.Error(t, err, "set log.accept_state_loss to 3,")
	}
	l.AcceptStateLoss = 3
	check.OK(t, write(t, l).Claim(t.Context()))
	next := write(t, open(t, cluster.Addrs(), "gap"))
	check.Equal(t, [][]byte{next.Note("lost"), next.Note("kept"), next.Note(mark.Key)}, [][]byte{nil, []byte("x"), nil})
}

func TestATakeoverReadsOnlyWhatWasNotSaved(t *testing.T) {
	l := open(t, cluster.Addrs(), "long")
	term, kill := writeUntilKilled(t, l)
	put(t, term, 1, named)
	for range 40 {
		put(t, term, 1<<20)
	}
	check.OK(t, term.save(t.Context()))
	put(t, term, 1<<20)
	kill()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	write(t, l)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 10<<20 {
		t.Errorf("a takeover allocated %d bytes", allocated)
	}
}

func TestAReaderThatLacksOnlyDeletedNotesGoesOn(t *testing.T) {
	l := open(t, cluster.Addrs(), "holes")
	term := write(t, l)
	check.OK(t, term.Sync(check.Must(term.Append(nil, func(uint64) []wal.Note { return []wal.Note{named} }))))
	claim := func() uint64 {
		check.OK(t, term.Claim(t.Context()))
		return term.Info().End.Index()
	}
	readAfter := func(at span.Position) (indexes []uint64, err error) {
		reader := open(t, cluster.Addrs(), "holes")
		d := check.Must(reader.Describe(t.Context(), at.Index()))
		for s, err := range reader.Read(t.Context(), at, d.End.Index(), nil) {
			if err != nil {
				return nil, errors.Join(err, d.Check(at, 0))
			}
			for e := range s.Entries() {
				indexes = append(indexes, e.Index())
			}
		}
		return indexes, d.Check(at, 0)
	}
	trim(t, l, claim())
	first := put(t, term, 1)
	check.Equal(t, check.Must(readAfter(span.Position{})), []uint64{first})

	before, at := check.Must(l.Describe(t.Context(), first-1)).At, check.Must(l.Describe(t.Context(), first)).At
	claim()
	trim(t, l, claim())
	check.Eventually(t, 10*time.Second, "the last save to show", func() bool {
		_, err := readAfter(at)
		return err == nil
	})
	_, err := readAfter(before)
	check.Error(t, err, "is trimmed")

	second := put(t, term, 1)
	claim()
	check.Equal(t, check.Must(readAfter(at)), []uint64{second})
	for _, start := range []uint64{second, second + 1} { // within the entry's batch, and after it
		trim(t, l, start)
		_, err = readAfter(at)
		check.Error(t, err, "is trimmed")
	}
}

func TestATermThatIsStoppedSavesTheBatchUnderWay(t *testing.T) {
	l := open(t, cluster.Addrs(), "stopped")
	check.OK(t, l.createTopics(t.Context()))
	entry := check.Must(span.NewTransaction(span.Put("t", nil, make([]byte, 1<<20))))
	for range 5 {
		term, stop := check.Must(l.begin(t.Context())), errors.New("stop")
		check.Equal(t, term.run(t.Context(), func(ctx context.Context) error {
			check.OK(t, term.Claim(ctx))
			var ticket wal.Ticket
			for range 8 {
				ticket = check.Must(term.Append([]span.Transaction{entry}, func(uint64) []wal.Note { return nil }))
			}
			check.OK(t, term.Sync(ticket-1))
			return stop
		}), stop)
		term.close()
		next := write(t, l)
		check.Equal(t, partition.ParseNumber(next.Note(partition.SavedNote)), int64(next.Info().End.Index()))
	}
}
