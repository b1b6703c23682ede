// Package sourcetest checks that a source delivers each transaction once and in order, as shard/shardtest does
// for stores. It runs the source under the real runner and log, on a disk that can lose power.
package sourcetest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// A Database is a new one of the source's kind, with one empty table whose only column is the integer key `id`.
type Database interface {
	// Source returns a source that follows only that table.
	Source() connector.Source
	// Commit inserts rows in one transaction.
	Commit(ids ...int)
	// AwaitConfirmation returns once the source has been given all that has committed, and has then told the
	// database how much it may forget.
	AwaitConfirmation()
}

// A Scenario tries one part of what connector.Source promises.
type Scenario struct {
	Name string
	run  func(context.Context, *rig) error
}

// Scenarios are all that a source must pass.
var Scenarios = []Scenario{
	{"copy and then stream", copyAndThenStream},
	{"restart after lost confirmations", restartAfterLostConfirmations},
	{"power cut before a sync", powerCutBeforeSync},
	{"failure within a large transaction", failureWithinLargeTransaction},
	{"power cut at each step", powerCutAtEachStep},
}

// Run runs each scenario on a database of its own.
func Run(t *testing.T, newDatabase func(*testing.T) Database) {
	for _, s := range Scenarios {
		t.Run(s.Name, func(t *testing.T) { check.OK(t, s.Check(t.Context(), newDatabase(t))) })
	}
}

// Check returns what the source did wrong, or nil.
func (s Scenario) Check(ctx context.Context, db Database) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	r := newRig(db)
	defer r.stop()
	return s.run(ctx, r)
}

func copyAndThenStream(ctx context.Context, r *rig) error {
	r.commit(3)
	if err := r.follow(ctx); err != nil {
		return err
	}
	r.commit(1)
	last := r.commit(2)
	if err := r.verify(ctx); err != nil {
		return err
	}
	entries := r.entries()
	if got := entries[len(entries)-1]; !slices.Equal(got, last) {
		return fmt.Errorf("the transaction %v is not one entry: the last has %v", last, got)
	}
	return nil
}

// A database may hear of nothing before a crash, so its own record of the source's place can be far behind the log.
func restartAfterLostConfirmations(ctx context.Context, r *rig) error {
	if err := r.follow(ctx); err != nil {
		return err
	}
	r.faults.withholdProgress.Store(true)
	r.commit(2)
	r.commit(1)
	if err := r.awaitRows(ctx); err != nil {
		return err
	}
	r.stop()
	r.faults.withholdProgress.Store(false)
	r.commit(1)
	r.start()
	return r.verify(ctx)
}

func powerCutBeforeSync(ctx context.Context, r *rig) error {
	if err := r.follow(ctx); err != nil {
		return err
	}
	r.commit(1)
	r.db.AwaitConfirmation() // so that the stream is under way before the disk stalls
	stalled, cut := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(cut) })
	defer release()
	r.crashAt(1, func() { close(stalled); <-cut })
	r.commit(1)
	select {
	case <-stalled:
		r.db.AwaitConfirmation()
	case <-ctx.Done():
	}
	release()
	r.stop()
	r.start()
	if err := r.verify(ctx); err != nil {
		return fmt.Errorf("it may have confirmed a transaction before the log had synced it: %w", err)
	}
	return nil
}

func failureWithinLargeTransaction(ctx context.Context, r *rig) error {
	if err := r.follow(ctx); err != nil {
		return err
	}
	const rows = maxEntry // of several bytes each, so that they need many entries
	r.faults.failAfterChanges.Store(rows / 2)
	r.commit(rows)
	r.commit(1)
	return r.verify(ctx)
}

// The first steps make the source's objects and copy its table, and the later ones stream.
func powerCutAtEachStep(ctx context.Context, r *rig) error {
	r.commit(2)
	for step := range 12 {
		running, crashed := context.WithCancel(ctx)
		r.open()
		r.crashAt(1+step, crashed)
		r.runner.Start()
		r.commit(2)
		err := r.runner.Wait(running)
		r.stop()
		if running.Err() == nil && err != nil {
			crashed()
			return err
		}
		crashed()
	}
	r.copied = r.committed // any of them may have come in a copy
	r.start()
	return r.verify(ctx)
}
