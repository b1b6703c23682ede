package verify_test

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/ops/verify"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A madeLog has the entries after base up to end, which it makes as they are read.
type madeLog struct {
	txlog.Log
	base, end uint64
	entry     func(index uint64) []span.Mutation
}

func (l madeLog) Describe(_ context.Context, index uint64) (txlog.Description, error) {
	return txlog.Description{Name: "main", Base: spantest.At(l.base), End: spantest.At(l.end), At: spantest.At(index)}, nil
}

func (l madeLog) Read(_ context.Context, after span.Position, to uint64, _ []span.Selector) iter.Seq2[span.Span, error] {
	return func(yield func(span.Span, error) bool) {
		for at := after.Index(); at < to; at++ {
			if !yield(spantest.Of(at, l.entry(at+1)), nil) {
				return
			}
		}
	}
}

func run(t *testing.T, log txlog.Log, positions map[string]*pb.Position, records ...string) (verify.Result, []string, error) {
	return runMoved(t, log, positions, nil, records...)
}

func runMoved(t *testing.T, log txlog.Log, positions map[string]*pb.Position, moves []*pb.AuditRecord, records ...string) (verify.Result, []string, error) {
	part := &pb.SnapshotResponse{Positions: positions}
	for _, r := range records {
		f := strings.SplitN(r, " ", 3)
		part.Records = append(part.Records, &pb.Record{Table: f[0], Key: []byte(f[1]), Value: []byte(f[2])})
	}
	var found []string
	result, err := verify.Run(t.Context(), verify.Options{
		Log: log, Progress: func(_, _ uint64) {}, Audit: func() ([]*pb.AuditRecord, error) { return moves, nil },
		Snapshot: func(take func(*pb.SnapshotTargetResponse) error) error {
			return take(&pb.SnapshotTargetResponse{Part: part})
		},
		Differs: func(table string, key []byte, problem string) {
			found = append(found, fmt.Sprintf("%s %s %s", table, key, problem))
		},
	})
	slices.Sort(found)
	return result, found, err
}

func at(index uint64) map[string]*pb.Position {
	return map[string]*pb.Position{"main": rpc.FromPosition(spantest.At(index))}
}

var long = strings.Repeat("v", 100)

func story(index uint64) []span.Mutation {
	b := func(s string) []byte { return []byte(s) }
	return [][]span.Mutation{
		1: {span.Put("t", b("old"), b("1")), span.Add("t", b("sum"), 5), span.Put("u", b("cut"), b("1")), span.Put("t", b("gone"), b("1"))},
		2: {span.Put("t", b("long"), b(long)), span.Add("t", b("sum"), 2), span.Delete("t", b("gone"))},
		3: {span.Truncate("u"), span.Add("u", b("fresh"), 3), span.Put("u", nil, b("keyless"))},
		4: {span.Put("t", b("later"), b("1"))},
	}[index]
}

var right = []string{"t old 1", "t sum 7", "t long " + long, "u fresh 3", "u main/00000000000000000003/0000002 keyless"}

func TestTargetEqualsTheLogUpToItsSnapshot(t *testing.T) {
	result, found, err := run(t, madeLog{end: 4, entry: story}, at(3), right...)
	check.OK(t, err)
	check.Equal(t, found, nil)
	check.Equal(t, result, verify.Result{Index: 3, Equal: 5})
}

func TestEachWrongKeyIsNamed(t *testing.T) {
	wrong := []string{"t sum 9", "t long " + long + "!", "t gone 1", "u cut 1", right[3], right[4]}
	always := []string{"t gone " + verify.Extra, "t long " + verify.Wrong, "u cut " + verify.Extra}
	_, found, err := run(t, madeLog{end: 4, entry: story}, at(3), wrong...)
	check.OK(t, err)
	check.Equal(t, found, slices.Insert(slices.Clone(always), 2, "t old "+verify.Missing, "t sum "+verify.Wrong))

	// With the first entry trimmed, neither the sum nor the loss of an old key can be known.
	result, found, err := run(t, madeLog{base: 1, end: 4, entry: story}, at(3), wrong...)
	check.OK(t, err)
	check.Equal(t, found, always)
	check.Equal(t, result, verify.Result{Base: 1, Index: 3, Start: verify.Trimmed, Equal: 2, Different: 3, Unchecked: 1})
}

func TestTargetThatCannotBeJudgedIsAnError(t *testing.T) {
	_, _, err := run(t, madeLog{end: 2, entry: story}, at(3))
	check.Error(t, err, "past the log's end")
	shared := at(3)
	shared["other"] = shared["main"]
	_, _, err = run(t, madeLog{end: 4, entry: story}, shared)
	check.Error(t, err, `["other"] feed it too`)
}

func TestKeysAreNotAllInMemoryAtOnce(t *testing.T) {
	const entries, keyBytes = 10_000, 10 << 10 // 100 MiB of keys
	log := madeLog{end: entries, entry: func(index uint64) []span.Mutation {
		return []span.Mutation{span.Put("t", fmt.Appendf(nil, "%*d", keyBytes, index), nil)}
	}}
	var peak uint64
	calls := 0
	result, err := verify.Run(t.Context(), verify.Options{
		Log: log, Progress: func(_, _ uint64) {}, Audit: func() ([]*pb.AuditRecord, error) { return nil, nil },
		Snapshot: func(take func(*pb.SnapshotTargetResponse) error) error {
			return take(&pb.SnapshotTargetResponse{Part: &pb.SnapshotResponse{Positions: at(entries)}})
		},
		Differs: func(string, []byte, string) {
			calls++
			if calls%1000 == 1 {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				peak = max(peak, stats.HeapAlloc)
			}
		},
	})
	check.OK(t, err)
	check.Equal(t, result.Different, entries)
	if peak > entries*keyBytes/4 {
		t.Fatalf("%d bytes were live", peak)
	}
}

// An overtaken log is trimmed up to its second entry once the first has been read.
type overtaken struct{ *madeLog }

func (l overtaken) Read(ctx context.Context, after span.Position, to uint64, _ []span.Selector) iter.Seq2[span.Span, error] {
	if l.base > 0 {
		return l.madeLog.Read(ctx, after, to, nil)
	}
	return func(yield func(span.Span, error) bool) {
		l.base = 2
		if yield(spantest.Of(0, story(1)), nil) {
			yield(span.Span{}, status.Error(codes.OutOfRange, "trimmed"))
		}
	}
}

func TestTrimmingDuringTheReplayGivesNoFalseAlarm(t *testing.T) {
	result, _, err := run(t, overtaken{&madeLog{end: 4, entry: story}}, at(3), right...)
	check.OK(t, err)
	check.Equal(t, result, verify.Result{Base: 2, Index: 3, Start: verify.Trimmed, Equal: 2, Unchecked: 3})
	_, _, err = run(t, madeLog{base: 4, end: 4}, at(3), right...)
	check.Error(t, err, "nothing can be checked")
}
