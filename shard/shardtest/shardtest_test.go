package shardtest_test

import (
	"context"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/flawed"
	"github.com/logplayer/logplayer/shard/shardtest"
	"github.com/logplayer/logplayer/span"
)

func options(flaw flawed.Flaw) shardtest.Options[*flawed.Store] {
	disk := flawed.NewDisk(flaw)
	return shardtest.Options[*flawed.Store]{
		Open:  func(context.Context) (*flawed.Store, error) { return disk.Open(), nil },
		Crash: func(*flawed.Store) error { disk.Crash(); return nil },
		// The rows have no keys, as in an append-only table.
		Mutation: func(key, padding string) span.Mutation { return span.Put("events", nil, []byte(key+" "+padding)) },
		Keys: func(ctx context.Context, store *flawed.Store) (keys []string, err error) {
			err = store.Snapshot(ctx, func(map[string]span.Position) error { return nil }, func(_ string, _, value []byte) error {
				key, _, _ := strings.Cut(string(value), " ")
				keys = append(keys, key)
				return nil
			})
			return keys, err
		},
		Bad:    span.Truncate("events"),
		Shared: true,
	}
}

func TestPassesASoundStoreAndLeavesItClosed(t *testing.T) {
	opts, open := options(flawed.None), 0
	inner := opts
	opts.Open = func(ctx context.Context) (*flawed.Store, error) { open++; return inner.Open(ctx) }
	opts.Crash = func(store *flawed.Store) error { open--; return inner.Crash(store) }
	if err := shardtest.Check(t.Context(), opts); err != nil || open != 0 {
		t.Fatalf("got %v with %d stores open", err, open)
	}
	wantFailure(t, opts, "an empty store", "must be empty at first")
}

func TestCatchesEachFlaw(t *testing.T) {
	for flaw, want := range map[flawed.Flaw]struct{ check, cause string }{
		flawed.IgnoresFrom:    {"an empty store", "returned nil instead of shard.ErrMoved"},
		flawed.ComparesIndex:  {"spans that do not fit", "has another log id"},
		flawed.DataFirst:      {"an interrupted Apply", "did not move the position"},
		flawed.BlindDataFirst: {"a position that cannot be stored", "did not move the position"},
		flawed.PositionFirst:  {"an interrupted Apply", "is missing"},
		flawed.AcksEarly:      {"a crash after Apply", "durable before Apply returns"},
		flawed.CachesPosition: {"two stores racing", "was applied through another store"},
		flawed.OnePosition:    {"spans that fit", `log "shardtest-2"`},
		flawed.SkipsMarkers:   {"markers and moves", "the position of log"},
		flawed.KeepsRejected:  {"a bad entry", "must change nothing"},
		flawed.DropsLarge:     {"large entries", "is missing"},
		flawed.EmptiesOneLog:  {"emptying", "every other log's position"},
	} {
		t.Run(string(flaw), func(t *testing.T) { wantFailure(t, options(flaw), want.check, want.cause) })
	}
}

func TestCatchesARecordAppliedTwice(t *testing.T) {
	opts := options(flawed.None)
	once := opts.Keys
	opts.Keys = func(ctx context.Context, store *flawed.Store) ([]string, error) {
		keys, err := once(ctx, store)
		return append(keys, keys...), err
	}
	wantFailure(t, opts, "spans that fit", "applied 2 times")
}

func TestCatchesABadMutationThatIsTaken(t *testing.T) {
	opts := options(flawed.None)
	opts.Bad = span.Put("events", nil, nil)
	wantFailure(t, opts, "a bad entry", "shard.Reject")
}

func TestNamesMissingOptions(t *testing.T) {
	wantFailure(t, shardtest.Options[*flawed.Store]{}, "the options", "Open, Crash or Keys")
}

func wantFailure(t *testing.T, opts shardtest.Options[*flawed.Store], check, cause string) {
	t.Helper()
	err := shardtest.Check(t.Context(), opts)
	if err == nil || !strings.HasPrefix(err.Error(), "shardtest: "+check) || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want a failure of %q that says %q", err, check, cause)
	}
}
