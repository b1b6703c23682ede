package bolt_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func openStore(t *testing.T, dir string) *bolt.Store {
	store := check.Must(bolt.Open(dir))
	t.Cleanup(func() { store.Close() })
	return store
}

// contents lists the index and every record of one snapshot.
func contents(t *testing.T, store *bolt.Store) (lines []string) {
	check.OK(t, store.Snapshot(context.Background(), func(positions map[string]span.Position) error {
		lines = append(lines, fmt.Sprint("index ", positions["main"].Index()))
		return nil
	}, func(table string, key, value []byte) error {
		lines = append(lines, fmt.Sprintf("%s %q=%s", table, key, value))
		return nil
	}))
	return lines
}

func put(table, key, value string) span.Mutation { return span.Put(table, []byte(key), []byte(value)) }
func add(key string, delta int64) span.Mutation  { return span.Add("n", []byte(key), delta) }

func TestOpsGiveTheSameHoweverTheyAreGrouped(t *testing.T) {
	whole := spantest.Of(0,
		[]span.Mutation{put("t", "b", "1"), put("t", "a", "2"), put("t", "b", "3"), put("u", "gone", "4"), put("t", "", "")},
		[]span.Mutation{add("x", 5), add("x", -7), put("n", "y", "10"), add("y", 1), add("z", 0)},
		[]span.Mutation{span.Delete("t", []byte("a")), span.Delete("none", []byte("a")), span.Truncate("u"), span.Truncate("never")},
		[]span.Mutation{put("u", "kept", "5"), span.Put("u", nil, []byte("6")), span.Delete("n", []byte("y")), add("y", 2)},
	)
	for cut := range uint64(4) {
		store := openStore(t, t.TempDir())
		head, tail := whole.Cut(cut)
		committer := apply.Committer{Store: store, Log: "main"}
		for _, s := range []span.Span{head, tail} {
			_, _, err := committer.Commit(t.Context(), []span.Span{s})
			check.OK(t, err)
		}
		check.Equal(t, contents(t, store), []string{
			"index 4", `n "x"=-2`, `n "y"=2`, `n "z"=0`, `t ""=`, `t "b"=3`, `u "kept"=5`, `u "main/00000000000000000004/0000001"=6`,
		})
		for key, want := range map[string]bool{"": true, "a": false} {
			_, found, err := store.Get(t.Context(), "t", []byte(key))
			check.OK(t, err)
			check.Equal(t, found, want)
		}
	}
}

func TestRejectionsLeaveAllBeforeThemApplied(t *testing.T) {
	for name, c := range map[string]struct {
		value string
		bad   span.Mutation
		cause string
	}{
		"overflow":  {fmt.Sprint(int64(math.MaxInt64)), add("k", 1), "overflows"},
		"underflow": {"-1", add("k", math.MinInt64), "overflows"},
		"text":      {`"5"`, add("k", 1), "not a 64-bit integer"},
		"fraction":  {"1.5", add("k", 1), "not a 64-bit integer"},
		"empty":     {"", add("k", 1), "not a 64-bit integer"},
		"no key":    {"1", span.NewMutation(span.OpDelete, "n", nil, []byte("{}")), "has no key"},
	} {
		t.Run(name, func(t *testing.T) {
			store := openStore(t, t.TempDir())
			s := spantest.Of(0, []span.Mutation{put("n", "k", c.value)}, []span.Mutation{put("t", "k", "1"), c.bad}, []span.Mutation{span.Truncate("n")})
			_, rejection, err := (&apply.Committer{Store: store, Log: "main"}).Commit(t.Context(), []span.Span{s})
			check.OK(t, err)
			check.Equal(t, rejection.Index, 2)
			check.Contains(t, rejection.Reason, c.cause)
			check.Equal(t, contents(t, store), []string{"index 1", `n "k"=` + c.value})
		})
	}
}

func TestStalledSnapshotDoesNotStopCommits(t *testing.T) {
	store := openStore(t, t.TempDir())
	done := errors.New("done")
	err := store.Snapshot(t.Context(), func(map[string]span.Position) error {
		s, _ := span.Judge(spantest.Of(0, []span.Mutation{span.Put("t", nil, make([]byte, 8<<20))}), span.Position{})
		check.OK(t, store.Apply(t.Context(), "main", s))
		return done
	}, nil)
	check.Equal(t, err, done)
}

func TestFileThatIsCutShortIsAnError(t *testing.T) {
	for _, size := range []int64{100, 5000, 20_000, 100_000} {
		dir := t.TempDir()
		store := check.Must(bolt.Open(dir))
		s, _ := span.Judge(spantest.Of(0, []span.Mutation{span.Put("t", nil, make([]byte, 200_000))}), span.Position{})
		check.OK(t, errors.Join(store.Apply(t.Context(), "main", s), store.Close(), os.Truncate(filepath.Join(dir, "shard.db"), size)))
		_, err := bolt.Open(dir)
		check.Error(t, err, "cannot open", "shard.db")
	}
}

func TestCopyOfATableDoesNotRemoveAnotherLogsRows(t *testing.T) {
	store := openStore(t, t.TempDir())
	schema := check.Must(span.NewSchema("t", []span.Column{{Name: "id", PostgresType: "integer"}}, []string{"id"}))
	copyOf := func(log, key string) (rejection *connector.Rejection) {
		at := check.Must(store.Position(t.Context(), log)).Index()
		s := spantest.Of(at, []span.Mutation{span.Truncate("t").WithSchema(schema.ID()), put("t", key, "{}").WithSchema(schema.ID())})
		_, rejection, err := (&apply.Committer{Store: store, Log: log}).Commit(t.Context(), []span.Span{s.WithSchemas(span.Schemas{}.With(schema))})
		check.OK(t, err)
		return rejection
	}
	check.Equal(t, copyOf("main", "1"), nil)
	check.Equal(t, copyOf("main", "2"), nil)
	check.Contains(t, fmt.Sprint(copyOf("other", "3")), "rows from the log main")
	check.Equal(t, contents(t, store), []string{"index 2", `t "2"={}`})
}
