package delta

import (
	"context"
	"fmt"
	mathrand "math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

// spread appends entries that each put their index in some of four tables, and returns what each table should have.
func (f *feeder) spread(entries int) map[string][]string {
	want := map[string][]string{}
	for index := range entries {
		var mutations []span.Mutation
		for i, set := 0, 1+mathrand.IntN(15); i < 4; i++ {
			if table := fmt.Sprint("t", i); set>>i&1 == 1 {
				mutations = append(mutations, span.Put(table, nil, fmt.Append(nil, index)))
				want[table] = append(want[table], fmt.Sprint(index))
			}
		}
		f.entries = append(f.entries, mutations)
	}
	return want
}

func TestEachTableOfALakeGetsEachEntryOnceThroughFailuresAndATwin(t *testing.T) {
	var fails atomic.Bool
	fails.Store(true)
	files := failing(newMemory(), &fails)
	first, twin := newFeeder(t, files, "{table}", Options{}), newFeeder(t, files, "{table}", Options{})
	want := first.spread(300)
	twin.entries = first.entries
	var players sync.WaitGroup
	for _, f := range []*feeder{first, twin} {
		players.Go(func() {
			for at := 0; at < len(f.entries); at = int(check.Must(f.Position(t.Context(), "main")).Index()) {
				to := min(at+1+mathrand.IntN(8), len(f.entries))
				committer := apply.Committer{Store: f.store, Log: "main"}
				if _, rejection, _ := committer.Commit(t.Context(), []span.Span{f.spanOf(at, to)}); rejection != nil {
					t.Error(rejection.Reason)
					return
				}
			}
		})
	}
	players.Wait()
	for table, values := range want {
		check.Equal(t, check.Must(texts(bucket.Under(files, table), "_value")), values)
	}
}

// crashedLake returns one whose table a has entry 2, while the lake is still at entry 1.
func crashedLake(t *testing.T) *feeder {
	var fails atomic.Bool
	f := newFeeder(t, hooked{newMemory(), func(name string, create func() error) error {
		if fails.Load() && strings.HasPrefix(name, "b/"+logFolder) {
			return context.DeadlineExceeded
		}
		return create()
	}}, "{table}", Options{})
	both := []span.Mutation{span.Put("a", nil, []byte("1")), span.Put("b", nil, []byte("1"))}
	f.commit(both...)
	f.entries = append(f.entries, both)
	fails.Store(true)
	_, err := f.deliver(2)
	check.Error(t, err, `table "b"`)
	fails.Store(false)
	f.reopen()
	return f
}

func TestATableThatIsAheadOfARestoredLogHaltsItsLake(t *testing.T) {
	f := crashedLake(t)
	other := check.Must(span.NewTransaction(span.Put("b", nil, []byte("2"))))
	check.Error(t, f.Apply(t.Context(), "main", span.New(spantest.At(1), 7, 0, []span.Transaction{other, other})), `table "a"`, "not on the log's history")
}

func TestASkipAfterACrashLeavesALakeThatGoesOn(t *testing.T) {
	f := crashedLake(t)
	check.OK(t, f.Apply(t.Context(), "main", span.Move(spantest.At(1), spantest.At(2))))
	f.commit(span.Put("a", nil, []byte("3")), span.Put("b", nil, []byte("3")))
	check.Equal(t, check.Must(texts(bucket.Under(f.files, "b"), "_value")), []string{"1", "3"})
}

func TestARejectedEntryIsInNoTableOfALake(t *testing.T) {
	f := newFeeder(t, newMemory(), "{table}", Options{})
	f.entries = [][]span.Mutation{{span.Put("a", nil, []byte("1"))}, {span.Put("a", nil, []byte("2")), span.Put("b", nil, []byte{0xff})}}
	check.Equal(t, check.Must(f.deliver(2)).Index, 2)
	check.Equal(t, check.Must(texts(bucket.Under(f.files, "a"), "_value")), []string{"1"})
}

func TestALakeNoticesATableThatIsGoneAndAReseedBringsItBack(t *testing.T) {
	files := newMemory()
	f := newFeeder(t, files, "{schema}/{table}", Options{Latest: true})
	f.commit(span.Put("s.a", nil, []byte("1")), span.Put("b", nil, []byte("1")))
	check.OK(t, files.Delete(t.Context(), "s/a/"+logPath(commitName(0))))
	_, err := f.ReadRows(t.Context(), "main")
	check.Error(t, err, `the Delta table of "s.a" had entry 1`)
	f.refuses(span.Put("s.a", nil, []byte("2")), "had entry 1, and has since been deleted", "target reseed")
	check.OK(t, f.CheckReseed(t.Context(), "main"))
	check.OK(t, f.Empty(t.Context(), "main", span.Move(spantest.At(1), spantest.At(0))))
	f.commit(span.Put("s.a", nil, []byte("2")))
	check.Equal(t, rowsIn(bucket.Under(files, "s/a")), []string{"_value=1", "_value=2"})
	check.Equal(t, rowsIn(bucket.Under(files, "default/b")), []string{"_value=1"})
}

func TestATablesNameStaysInsideItsFolder(t *testing.T) {
	for name, want := range map[string]string{
		"public.orders": "public/x_orders", "events": "default/x_events", `"a.b"."c""d"`: "a.b/x_c~22d", "../../etc": "default/x_~2E.~2F..~2Fetc",
		"Größe.50% off": "Größe/x_50~25~20off", "_logplayer._delta_log": "~5Flogplayer/x_~5Fdelta_log", "a.": "default/x_a.", "{table}.b": "~7Btable~7D/x_b",
		strings.Repeat("é", 120): "default/x_" + strings.Repeat("é", 41) + "~~" + hash(strings.Repeat("é", 120)),
	} {
		check.Equal(t, Pattern("{schema}/x_{table}").folderOf(name), want)
	}
	f := newFeeder(t, newMemory(), "{table}", Options{})
	f.commit(span.Put("one.t", nil, nil))
	f.refuses(span.Put("two.t", nil, nil), `that of table "one.t"`, "{schema}/{table}")

	for path, cause := range map[string]string{"/lake/{schema}": "needs {table}", "/lake/{db}/{table}": `"{db}"`} {
		_, _, err := cutPattern(path)
		check.Error(t, err, cause)
	}
}
