//go:build kafka

package kafka

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// A migrator is a writer whose source has one table.
type migrator struct {
	*writer.Writer
	t      *testing.T
	term   *Term
	stream *writer.Stream
	number uint64
}

func takeOver(t *testing.T, l *Log) *migrator {
	m := &migrator{t: t, term: write(t, l)}
	m.Writer = check.Must(writer.OpenTerm("", m.term))
	check.OK(t, m.term.Claim(t.Context()))
	m.stream = check.Must(m.OpenStream(writer.SourcePrefix+"s", 0, 0, func(error) {}))
	m.number = m.stream.Number
	return m
}

func version(n int) span.Schema {
	return check.Must(span.NewSchema("t", []span.Column{{Name: fmt.Sprint("c", n), LogicalType: "long"}}, nil))
}

// migrate appends an entry and a state that name the table's nth schema, and returns the log's end.
func (m *migrator) migrate(n int) uint64 {
	defer check.Must(m.ReserveSchemas(version(n)))()
	m.number++
	entry := check.Must(span.NewTransaction(span.Put("t", nil, make([]byte, spanBytes/2+1)).WithSchema(version(n).ID()))) // one to a span
	check.OK(m.t, m.Sync(check.Must(m.stream.AppendWithState(m.t.Context(),
		rpc.Batch{First: m.number, Transactions: []rpc.Transaction{{Transaction: entry}}},
		map[string][]byte{"t": fmt.Appendf(nil, `{"schema":%d}`, version(n).ID())}))))
	check.OK(m.t, m.Maintain())
	return m.Info().End.Index()
}

// trim has Kafka delete the entries up to an index.
func trim(t *testing.T, l *Log, index uint64) {
	var offsets kadm.Offsets
	offsets.AddOffset(l.URL.Topic, 0, int64(index), -1)
	check.OK(t, check.Must(cluster.Admin.DeleteRecords(t.Context(), offsets)).Error())
}

func (m *migrator) collectUpTo(index uint64) {
	trim(m.t, m.term.log, index)
	m.term.updateBase(m.t.Context())
	check.OK(m.t, m.Maintain())
	check.OK(m.t, m.term.save(m.t.Context()))
}

// columnsRead returns the column of each retained entry's schema.
func columnsRead(t *testing.T, l *Log) (names []string) {
	d := check.Must(l.Describe(t.Context(), 0))
	for s, err := range l.Read(t.Context(), d.Base, d.End.Index(), nil) {
		for e := range check.Must(s, err).Entries() {
			for m := range e.Mutations() {
				schema, known := e.Schema(m)
				if !known {
					t.Fatalf("entry %d lacks its schema", e.Index())
				}
				names = append(names, schema.Columns()[0].Name)
			}
		}
	}
	return names
}

func awaitSchemas(t *testing.T, l *Log, count int) {
	check.Eventually(t, 10*time.Second, fmt.Sprint("a reader to have ", count, " schemas"), func() bool {
		return len(slices.Collect(check.Must(l.Schemas(t.Context())).All())) == count
	})
}

func TestSchemasGoWithTheirEntriesThroughTakeovers(t *testing.T) {
	another := func() *Log { return open(t, cluster.Addrs(), "collected") }
	m, reader := takeOver(t, another()), another()
	previous := m.migrate(0)
	for n := 1; n <= 30; n++ {
		if n%8 == 0 {
			m = takeOver(t, another())
		}
		end := m.migrate(n % 7) // each comes back after it was removed
		m.collectUpTo(previous)
		previous = end
		// The reader always has as many schemas as the log keeps, so that number cannot tell it to look for more.
		check.Equal(t, columnsRead(t, reader), []string{fmt.Sprint("c", n%7)})
		check.Equal(t, len(slices.Collect(m.KnownSchemas().All())), 2)
	}
	check.Equal(t, string(m.term.Note(partition.AddedNote)), "31")
	m.migrate(1) // which is marked
	m.migrate(3)
	m.collectUpTo(previous)
	takeOver(t, another())
	check.Equal(t, columnsRead(t, another()), []string{"c1", "c3"})
	awaitSchemas(t, reader, 3)
}

func TestATermFollowsTheBase(t *testing.T) {
	m := takeOver(t, open(t, cluster.Addrs(), "followed"))
	trim(t, m.term.log, m.migrate(0))
	var watching sync.WaitGroup
	watching.Go(func() { _ = m.term.watchTopics(t.Context()) }) // it ends with the context
	t.Cleanup(watching.Wait)
	check.Eventually(t, 4*configPollInterval, "the base to move", func() bool { return m.Info().Base == m.Info().End })
}

func TestAReaderThatRetentionOvertakesYieldsNoEntryWithoutItsSchema(t *testing.T) {
	l := open(t, cluster.Addrs(), "overtaken")
	m := takeOver(t, l)
	m.migrate(0)
	m.migrate(1)
	end := m.migrate(2)
	var spans int
	var failure error
	l = open(t, cluster.Addrs(), "overtaken")
	for _, failure = range l.Read(t.Context(), span.Position{}, end, nil) { // which fetches all three at once
		if failure == nil {
			spans++
			m.collectUpTo(end)
			awaitSchemas(t, l, 1)
		}
	}
	check.Equal(t, spans, 1)
	check.Error(t, failure, "is trimmed")
}
