// Package seed rebuilds a target from a snapshot of its source, for when the log no longer has the entries to do so. It
// can also deliver the log up to exactly a snapshot's index, for a comparison. The player must not feed the target
// during either.
package seed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A Job is one try at a reseed.
type Job struct {
	Target player.Target
	Source *source.Runner
	Log    txlog.Log
	// Begin stores the audit record of the last move before it is made, and Done its outcome after.
	Begin func(*pb.AuditRecord) error
	Done  func(*pb.AuditRecord) error
	// Progress is told how many rows have been sent, of about how many in all partitions.
	Progress func(rows, estimate uint64)
}

const (
	followEvery = 250 * time.Millisecond
	// firstIndex is higher than any real log's index. A key-value store uses the index as the key of a keyless row, so
	// copied rows must not collide with later entries.
	firstIndex = 1 << 62
	spanBytes  = 2 << 20
	// spanTables keeps a store's transaction from needing locks on too many tables.
	spanTables = 100
)

// Run empties the target, copies the snapshot into it, and moves it to the snapshot's index. Until that last step the
// target's position belongs to no log, so no player feeds it, and a crash cannot leave a store that looks complete.
func (j Job) Run(ctx context.Context) error {
	conn, err := j.Target.Store.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	// The snapshot comes first, so that the target keeps its data if the source is down.
	snapshot, err := j.takeSnapshot(ctx, connector.AbilitiesOf(conn))
	if err != nil {
		return err
	}
	defer snapshot.Close()
	log, err := j.holdAt(ctx, snapshot.Index)
	if err != nil {
		return err
	}
	if checker, ok := connector.Ability[connector.ReseedChecker](conn); ok {
		if err := checker.CheckReseed(ctx, log.Name, snapshot.Schemas()...); err != nil {
			return fmt.Errorf("cannot empty it: %w", err)
		}
	}
	from, err := conn.Position(ctx, log.Name)
	if err != nil {
		return err
	}
	fingerprint := j.Target.Selector.Fingerprint()
	seeding := span.NewPosition(connector.SeedingID, rand.Uint64(), firstIndex, fingerprint)
	at, err := j.refill(ctx, conn, log.Name, span.Move(from, seeding), snapshot)
	if err != nil {
		return err
	}
	record := &pb.AuditRecord{From: rpc.FromPosition(at), To: rpc.FromPosition(log.At.Under(fingerprint))}
	if err := j.Begin(record); err != nil {
		return err
	}
	if err := conn.Move(ctx, log.Name, span.Move(at, log.At.Under(fingerprint))); err != nil {
		return err
	}
	return j.Done(record)
}

// refill makes the move and sends the snapshot, and returns where that leaves the store. It empties the store
// unless other logs feed it, since the snapshot could not bring back what they wrote. The snapshot's own tables
// are then replaced by their truncates, and the rest stays.
func (j Job) refill(ctx context.Context, conn connector.Conn, log string, move span.Span, snapshot *source.Snapshot) (span.Position, error) {
	others, err := OtherLogs(ctx, conn, log)
	if err != nil {
		return span.Position{}, err
	}
	at := move.To()
	fill := func(send func(span.Span) error) error { return j.fill(ctx, &at, snapshot, send) }
	if store, ok := connector.Ability[connector.Replacer](conn); ok {
		// Replace stores only the move's position, and not those of the spans.
		return move.To(), store.Replace(ctx, log, move, len(others) == 0, readAhead(fill))
	}
	begin := conn.Empty
	if len(others) > 0 {
		begin = conn.Move
	}
	if err := begin(ctx, log, move); err != nil {
		return at, fmt.Errorf("cannot empty it: %w", err)
	}
	err = push(ctx, conn, log, fill)
	return at, err
}

// takeSnapshot takes the source's snapshot, and waits until the log has caught up with it. The entries up to there may
// be more than the log can keep, so the target's hold follows the log's end meanwhile.
func (j Job) takeSnapshot(ctx context.Context, abilities span.Abilities) (*source.Snapshot, error) {
	following, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		for ok := true; ok; ok = retry.Sleep(following, followEvery, nil) == nil {
			if log, err := j.Log.Describe(following, 0); err == nil {
				_ = j.hold(following, log.End) // a log that fails here fails the source too
			}
		}
	})
	if abilities.MirrorsPostgres {
		return j.Source.Snapshot(ctx, j.Target.Selector, source.ForMirroring)
	}
	return j.Source.Snapshot(ctx, j.Target.Selector, source.ForFilling)
}

// holdAt sets the target's hold at an index. It then describes the log again, since a trim may have come before the
// hold.
func (j Job) holdAt(ctx context.Context, index uint64) (txlog.Description, error) {
	log, err := j.Log.Describe(ctx, index)
	if err == nil && !log.At.IsEmpty() {
		err = j.hold(ctx, log.At)
		if err == nil {
			log, err = j.Log.Describe(ctx, index)
		}
	}
	if err == nil && log.At.IsEmpty() {
		err = errors.New("the log was trimmed past the snapshot")
	}
	return log, err
}

func (j Job) hold(ctx context.Context, at span.Position) error {
	return j.Log.SetHolds(ctx, []txlog.Hold{{Name: j.Target.Name, At: at}})
}

// fill sends the snapshot as spans that go on from a position, which it advances.
func (j Job) fill(ctx context.Context, at *span.Position, snapshot *source.Snapshot, send func(span.Span) error) error {
	schemas, estimate := span.Schemas{}.With(snapshot.Schemas()...), snapshot.Estimate()
	var draft span.Draft
	var rows, tables uint64
	flush := func() error {
		to := span.NewPosition(at.LogID(), at.Timeline(), at.Index()+1, at.Selector())
		entry := wire.AppendEntry(nil, to.Index(), to.Timeline(), time.Now().UnixNano(), draft.Take(0, false).Bytes())
		s, err := span.Decode(*at, to, entry)
		*at, tables = to, 0
		if err == nil {
			err = send(s.WithSchemas(schemas))
		}
		j.Progress(rows, estimate)
		return err
	}
	err := snapshot.Each(ctx, func(m span.Mutation, leftOut bool) error {
		if leftOut {
			return nil
		}
		if draft.Len() > 0 && draft.SizeWith(m) > spanBytes || tables == spanTables {
			if err := flush(); err != nil {
				return err
			}
		}
		if piece, isPiece := m.Piece(); m.Op() == span.OpPut && (!isPiece || piece.Last) {
			rows++
		} else if m.Op() == span.OpTruncate {
			tables++
		}
		return draft.Add(m)
	})
	if err != nil {
		return err
	}
	return flush()
}
