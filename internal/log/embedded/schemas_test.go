package embedded

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/span"
)

// migrate appends an entry and a state that name the nth schema of a table.
func migrate(t *testing.T, s *Log, n int) error {
	schema := check.Must(span.NewSchema("t", []span.Column{{Name: fmt.Sprint("column", n), LogicalType: "long"}}, nil))
	release, err := s.ReserveSchemas(schema)
	if err != nil {
		return err
	}
	defer release()
	st, err := s.OpenStream(writer.SourcePrefix+"s", 0, 0, ignore)
	if err != nil {
		return err
	}
	entry := check.Must(span.NewTransaction(span.Put("t", nil, make([]byte, 200)).WithSchema(schema.ID())))
	_, err = st.AppendWithState(t.Context(), rpc.Batch{First: st.Number + 1, Transactions: []rpc.Transaction{{Transaction: entry}}},
		map[string][]byte{"t": fmt.Appendf(nil, `{"schema":%d}`, schema.ID())})
	return err
}

// Were none collected, the schemas alone would fill this log several times.
func TestEndlessMigrationsFitASmallLogThroughCrashesAndRestores(t *testing.T) {
	d, random := disktest.New(1), rand.New(rand.NewPCG(1, 2))
	changesLeft, entries, backup := -1, 0, map[string][]byte(nil)
	d.Before = func(string) error {
		if changesLeft == 0 {
			return disktest.ErrDead
		}
		changesLeft--
		return nil
	}
	s := open(d)
	for n := 0; n < 3000; {
		changesLeft = random.IntN(200)
		var err error
		for ; err == nil; n++ {
			err = migrate(t, s, n-random.IntN(2)*random.IntN(20)) // some go back to a schema that is marked, or gone
			if err == nil && random.IntN(2) == 0 {
				err = s.Maintain()
			}
		}
		check.Equal(t, errors.Is(err, disktest.ErrDead), true)
		changesLeft = -1
		d.CutPower()
		if random.IntN(5) == 0 && backup != nil {
			d.Restore(backup)
		}
		s = open(d)
		check.OK(t, s.Maintain())
		if random.IntN(2) == 0 {
			backup = d.Files()
		}

		base, end := s.Info().Base, s.Info().End.Index()
		for read, err := range s.Read(t.Context(), base, end, nil) {
			for e := range check.Must(read, err).Entries() {
				for m := range e.Mutations() {
					if _, known := e.Schema(m); !known {
						t.Fatalf("entry %d lacks its schema", e.Index())
					}
					entries++
				}
			}
		}
		if schemas, retained := len(slices.Collect(s.KnownSchemas().All())), int(end-base.Index()); schemas > retained+20 {
			t.Fatalf("the log has %d schemas for %d entries", schemas, retained)
		}
	}
	check.Equal(t, []bool{entries > 100, s.Info().Base.Index() > 1000}, []bool{true, true})
}
