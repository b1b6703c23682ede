// Package verify compares a target with what its log says that it should hold, or a target's tables with a
// snapshot of their source.
//
// Both sides are spilled to temporary files by the hash of their keys, and then compared one chunk of the keys at a
// time, so memory does not grow with the data.
package verify

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/adapt"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// Options say what to compare.
type Options struct {
	Log      txlog.Log
	Selector span.Selector
	// Snapshot streams the target's state.
	Snapshot func(take func(*pb.SnapshotTargetResponse) error) error
	// Rows, if it is set, takes the place of Snapshot for a store that has rows in a form of its own. It is called once.
	Rows func() (connector.StoredRows, error)
	// Repairs is the target's, and goes with Rows.
	Repairs bool
	// Audit returns the target's audit records, oldest first.
	Audit func() ([]*pb.AuditRecord, error)
	// Differs is called for each key that is wrong.
	Differs func(table string, key []byte, problem string)
	// Progress is told how many entries have been replayed, of how many.
	Progress func(done, total uint64)
}

// A Result is what a comparison found.
type Result struct {
	// The entries after Base, up to Index, were replayed.
	Base, Index uint64
	Start       Start
	// Moves counts the operators' moves that the replay followed.
	Moves int
	// Unchecked keys are those whose right value depends on what the store held at Base.
	Equal, Different, Unchecked int
	// Incomparable says why tables were left out altogether.
	Incomparable map[string]error
}

// The problems that a key can have.
const (
	Missing = "is missing"
	Extra   = "should not be there"
	Wrong   = "has another value than the log gives"
	Twice   = "is there more than once"
)

// NotChecked says what the comparison could not tell, if anything.
func (r Result) NotChecked() []string {
	all := r.uncheckedKeys()
	for _, table := range slices.Sorted(maps.Keys(r.Incomparable)) {
		all = append(all, fmt.Sprintf("table %s: %v", table, r.Incomparable[table]))
	}
	return all
}

func (r Result) uncheckedKeys() []string {
	switch keys := words.Count(r.Unchecked, "key"); {
	case r.Start == Trimmed:
		return []string{fmt.Sprintf("%s whose value depends on entries 1 to %d, which are trimmed, "+
			"nor whether a key that only they wrote is missing", keys, r.Base)}
	case r.Start == Moved:
		return []string{fmt.Sprintf("%s whose value depends on what it held at index %d, which the log cannot tell after such a move, "+
			"nor whether a key from before it is missing", keys, r.Base)}
	case r.Unchecked > 0:
		return []string{keys + " whose row came from another key, since there are too many of those to follow"}
	}
	return nil
}

type comparison struct {
	Options
	Result
	spill    *spill
	receiver adapt.Receiver
	rows     connector.StoredRows // nil for a key-value store
	replayed
}

// Run compares the target, as of its snapshot, with the log.
func Run(ctx context.Context, opts Options) (result Result, err error) {
	c := &comparison{Options: opts}
	c.spill, err = newSpill()
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, c.spill.close()) }()
	before, err := c.Audit()
	if err != nil {
		return Result{}, err
	}
	positions, err := c.takeSnapshot(ctx)
	if err != nil {
		return Result{}, err
	}
	moves, err := c.Audit()
	if err != nil {
		return Result{}, err
	}
	if !slices.EqualFunc(before, moves, func(a, b *pb.AuditRecord) bool { return proto.Equal(a, b) }) {
		return Result{}, problem.Errorf("an operator acted on it during its snapshot").Fix("Try again")
	}
	if err := c.replay(ctx, positions, moves); err != nil {
		return Result{}, err
	}
	if err := c.compareAll(ctx); err != nil {
		return Result{}, err
	}
	return c.Result, nil
}

func (c *comparison) takeSnapshot(ctx context.Context) (map[string]*pb.Position, error) {
	if c.Rows != nil {
		return c.takeRows(ctx)
	}
	positions := map[string]*pb.Position{}
	return positions, c.Snapshot(func(response *pb.SnapshotTargetResponse) error {
		part := response.GetPart()
		c.receiver = adapt.Receiver{Abilities: span.Abilities{Merges: response.GetMerges(), Migrates: response.GetMigrates()}, Repairs: response.GetRepairs()}
		maps.Copy(positions, part.GetPositions())
		for _, r := range part.GetRecords() {
			if err := c.spill.add(record{table: r.GetTable(), key: r.GetKey(), value: digest(r.GetValue())}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *comparison) replay(ctx context.Context, positions map[string]*pb.Position, moves []*pb.AuditRecord) error {
	log, err := c.Log.Describe(ctx, 0)
	if err != nil {
		return err
	}
	pos := rpc.ToPosition(positions[log.Name])
	delete(positions, log.Name)
	if len(positions) > 0 {
		return fmt.Errorf("the logs %q feed it too, so this one cannot tell what it should hold", slices.Sorted(maps.Keys(positions)))
	}
	c.Index = pos.Index()
	for {
		log, err = c.Log.Describe(ctx, c.Index)
		if err != nil {
			return err
		}
		// If trimming overtakes the replay, what was replayed before the hole proves nothing.
		c.forgetReplay()
		if pos.LogID() == log.Base.LogID() && c.Index < log.Base.Index() {
			return problem.Errorf("its snapshot is at index %d and the log now starts at %d, so nothing can be checked", c.Index, log.Base.Index()+1).
				Fix("If status shows it as live, try again")
		}
		if err := log.Check(pos, c.Selector.Fingerprint()); err != nil {
			return err
		}
		path, err := c.tracePath(ctx, log.Base, moves)
		for i := 0; err == nil && i < len(path); i++ {
			err = c.replayRange(ctx, path[i])
		}
		if status.Code(err) != codes.OutOfRange {
			return err
		}
	}
}

func (c *comparison) replayRange(ctx context.Context, st indexRange) error {
	log, err := c.Log.Describe(ctx, st.after)
	if err != nil || st.after == st.to {
		return err
	}
	if log.At.IsEmpty() {
		return status.Error(codes.OutOfRange, "the log was trimmed meanwhile")
	}
	for s, err := range c.Log.Read(ctx, log.At, st.to, []span.Selector{c.Selector}) {
		if err == nil {
			err = c.replaySpan(log.Name, s)
		}
		if err != nil {
			return err
		}
		c.Progress(s.To().Index()-st.after, st.to-st.after)
	}
	return nil
}

// digest shortens a value for comparison. A short value stays as it is, since it may be an integer to add to. A long
// one becomes its hash, padded to a length that no short value has.
func digest(value []byte) []byte {
	const short = 64
	if len(value) <= short {
		return value
	}
	sum := sha256.Sum256(value)
	return append(make([]byte, short+1-len(sum), short+1), sum[:]...)
}
