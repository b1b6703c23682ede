package shardcheck_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/flawed"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/internal/tool/shardcheck"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// reference serves the reference shard, as the view shows it.
func reference(t *testing.T, view func(*bolt.Store) shard.Store) server {
	dir := t.TempDir()
	return func(ctx context.Context, listener net.Listener) error {
		store, err := bolt.Open(dir)
		if err != nil {
			return err
		}
		return errors.Join(shard.Serve(ctx, listener, view(store), shard.Options{}), store.Close())
	}
}

// A getOnly shard has no snapshot, and shows at most so many bytes of a value.
type getOnly struct {
	shard.Store
	getter shard.Getter
	most   int
}

func (g getOnly) Get(ctx context.Context, table string, key []byte) ([]byte, bool, error) {
	value, found, err := g.getter.Get(ctx, table, key)
	return value[:min(len(value), g.most)], found, err
}

func showing(most int) func(*bolt.Store) shard.Store {
	return func(s *bolt.Store) shard.Store { return getOnly{s, s, most} }
}

func TestPassesSoundShards(t *testing.T) {
	blind := newBare(flawed.None)
	blind.noSnapshot = true
	for name, c := range map[string]struct {
		serve     server
		unchecked string
	}{
		"the reference shard": {reference(t, func(s *bolt.Store) shard.Store { return s }), ""},
		"only Get":            {reference(t, showing(1<<30)), ""},
		"derived values":      {reference(t, showing(1)), "values"},
		"no judge":            {newBare(flawed.None).serve, ""},
		"nothing to read":     {blind.serve, "effects"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := start(t, c.serve)
			var passed []string
			opts.Passed = func(check string) { passed = append(passed, check) }
			unchecked, err := shardcheck.Run(t.Context(), opts)
			if err != nil || !slices.Contains(passed, "a kill during deliveries") || !slices.Contains(passed, "large entries") {
				t.Fatalf("got %v after passing %q", err, passed)
			}
			if got, _, _ := strings.Cut(strings.Join(unchecked, ""), ","); got != c.unchecked {
				t.Errorf("got %q as not checked, want %q", unchecked, c.unchecked)
			}
		})
	}
}

// An eager shard says that it migrates, and writes a copy straight into its table.
type eager struct{ *bolt.Store }

func (e eager) Apply(ctx context.Context, log string, s span.Span) error {
	return e.Store.Apply(ctx, log, flawed.WithoutCopies(s))
}

func TestChecksTheAbilitiesThatAShardDeclares(t *testing.T) {
	opts := start(t, reference(t, func(s *bolt.Store) shard.Store { return s }))
	var passed []string
	opts.Passed = func(check string) { passed = append(passed, check) }
	for range 2 { // the second run shows that the first leaves nothing in its way
		passed = nil
		if _, err := shardcheck.Run(t.Context(), opts); err != nil {
			t.Fatal(err)
		}
		check.Contains(t, strings.Join(passed, ", "), "partial puts, alters, copies, a drop")
	}
	wantFailure(t, start(t, reference(t, func(s *bolt.Store) shard.Store { return eager{s} })), "check of copies", "until its end")
}

func TestCatchesEachFlaw(t *testing.T) {
	for flaw, want := range map[flawed.Flaw][]string{
		flawed.IgnoresFrom:    {"check of resends", "was applied before"},
		flawed.ComparesIndex:  {"check of foreign logs", "another log id"},
		flawed.AcksEarly:      {"check of a kill after an answer", "answer only once it is durable"},
		flawed.CachesPosition: {"check of two players racing"},
		flawed.OnePosition:    {"check of a first span", "Snapshot"},
		flawed.SkipsMarkers:   {"check of markers"},
		flawed.KeepsRejected:  {"check of a bad entry", "did not move the position"},
		flawed.DropsLarge:     {"check of large entries", "is missing"},
	} {
		t.Run(string(flaw), func(t *testing.T) { wantFailure(t, start(t, newBare(flaw).serve), want...) })
	}
}

func TestCatchesAnEarlyAcknowledgementBehindTheSDK(t *testing.T) {
	wantFailure(t, start(t, withSDK(flawed.NewDisk(flawed.AcksEarly))), "check of a kill after an answer")
}

// From outside, two commits show only if the kill falls between them, so here it is made to.
func TestCatchesAPositionSavedApartFromTheData(t *testing.T) {
	for flaw, want := range map[flawed.Flaw]string{flawed.DataFirst: "did not move the position", flawed.PositionFirst: "is missing"} {
		t.Run(string(flaw), func(t *testing.T) {
			disk := flawed.NewDisk(flaw)
			opts := start(t, withSDK(disk))
			restart, underLoad := opts.Restart, false
			opts.Passed = func(check string) { underLoad = check == "a kill after an answer" }
			opts.Restart = func(ctx context.Context) error {
				if underLoad {
					<-disk.FailAfterNextCommit()
				}
				return restart(ctx)
			}
			wantFailure(t, opts, "check of a kill during deliveries", want)
		})
	}
}

func TestCatchesWrongUseOfTheWire(t *testing.T) {
	t.Run("gRPC's default message size", func(t *testing.T) {
		b := newBare(flawed.None)
		b.maxMessage = 4 << 20
		wantFailure(t, start(t, b.serve), "check of large entries", "32 MiB")
	})
	t.Run("a wrong number", func(t *testing.T) {
		b := newBare(flawed.None)
		b.answer = func(r *pb.DeliverResponse, call pb.Shard_DeliverServer) error { r.Number++; return call.Send(r) }
		wantFailure(t, start(t, b.serve), "an answer has number 2")
	})
	t.Run("no answer", func(t *testing.T) {
		b := newBare(flawed.None)
		b.answer = func(*pb.DeliverResponse, pb.Shard_DeliverServer) error { return nil }
		opts := start(t, b.serve)
		opts.Timeout = 200 * time.Millisecond
		wantFailure(t, opts, "timed out after 200ms")
	})
	t.Run("a value cut short", func(t *testing.T) {
		opts := start(t, reference(t, showing(1<<20)))
		opts.Restart = nil
		wantFailure(t, opts, "check of large entries", "Store values whole")
	})
}

// A forgetful shard finds no key.
type forgetful struct{ shard.Store }

func (forgetful) Get(context.Context, string, []byte) ([]byte, bool, error) { return nil, false, nil }

func TestUnreadableRecordsFailUnlessOnlyPositionsAreAskedFor(t *testing.T) {
	opts := start(t, reference(t, func(s *bolt.Store) shard.Store { return forgetful{s} }))
	wantFailure(t, opts, "cannot be read back", "--positions-only")
	opts.PositionsOnly, opts.Restart = true, nil
	unchecked, err := shardcheck.Run(t.Context(), opts)
	want := []string{"effects, because of --positions-only", "what survives a kill, which needs --restart"}
	if err != nil || !slices.Equal(unchecked, want) {
		t.Fatalf("got %v, with %q not checked", err, unchecked)
	}
}

func TestARestartMustKill(t *testing.T) {
	opts := start(t, newBare(flawed.None).serve)
	opts.Restart = func(context.Context) error { return nil }
	wantFailure(t, opts, "the shard was not killed")
	// This second run also shows that the first one's records do not count as real data.
	opts.Restart = func(context.Context) error { return errors.New("exit status 127") }
	wantFailure(t, opts, "the restart command", "exit status 127")
}

func TestRefusesRealData(t *testing.T) {
	for name, c := range map[string]struct {
		log, want  string
		noSnapshot bool
	}{
		"the default log": {"main", `a position in log "main"`, true},
		"another log":     {"orders", `a position in log "orders"`, false},
		"another table":   {"check-shard-0", `records in table "users"`, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBare(flawed.None)
			b.noSnapshot = c.noSnapshot
			users := scratchlog.New(func(key, _ string) span.Mutation { return span.Put("users", []byte(key), nil) })
			if err := b.disk.Open().Apply(t.Context(), c.log, users.Next(span.Position{}, scratchlog.Small(1)...).Span); err != nil {
				t.Fatal(err)
			}
			written := b.disk.FailAfterNextCommit()
			wantFailure(t, start(t, b.serve), c.want, "an empty store")
			select {
			case <-written:
				t.Error("the shard was written to")
			default:
			}
		})
	}
}
