//go:build kafka

package kafka

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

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
		writer := check.Must(writer.OpenTerm(t.Context(), "", write(t, l)))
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
