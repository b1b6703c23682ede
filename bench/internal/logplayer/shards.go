package logplayer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/bench/internal/board"
	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/role"
	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// Shards is the role of Count shards, for the partitions from First on, out of Of. Each has its
// own listener and is served by the public SDK.
type Shards struct {
	Board            string
	First, Count, Of int
	// Bolt, if set, is the folder for the reference shard's stores. Otherwise the shards discard.
	Bolt string
	// A discarding shard sleeps through each commit for Commit, and PerMiB for its data.
	Commit, PerMiB time.Duration
}

func (r *Shards) Serve(ctx context.Context, listen string) error {
	b, err := board.Open(r.Board)
	if err != nil {
		return err
	}
	if r.Commit == 0 { // otherwise its memory is what is measured
		debug.SetGCPercent(400) // as for the peers' receivers
	}
	stores := make([]shard.Store, r.Count)
	for i := range stores {
		var store shard.Store = &discarding{costs: r}
		if r.Bolt != "" {
			store, err = bolt.Open(filepath.Join(r.Bolt, fmt.Sprint("kv-", i)))
			if err != nil {
				return err
			}
		}
		stores[i] = checked{store, b, r.First + i, r.Of}
	}
	listeners, err := role.Listen(listen, r.Count)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, l := range listeners {
		group.Go(func() error { return shard.Serve(ctx, l, stores[i], shard.Options{}) })
	}
	return group.Wait()
}

// checked puts on the board what its store has committed.
type checked struct {
	shard.Store
	board *board.Board
	i, n  int
}

func (c checked) Apply(ctx context.Context, log string, s span.Span) error {
	if err := c.Store.Apply(ctx, log, s); err != nil {
		return err
	}
	now := clock.Now()
	for e := range s.Entries() {
		for m := range e.Mutations() {
			c.board.Receive(c.i, c.n, m.Value(), now)
		}
	}
	return nil
}

// discarding keeps the position of one log, and nothing else.
type discarding struct {
	costs *Shards
	mu    sync.Mutex
	pos   span.Position
}

func (d *discarding) Position(context.Context, string) (span.Position, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pos, nil
}

func (d *discarding) Apply(_ context.Context, _ string, s span.Span) error {
	if cost := d.costs.Commit + d.costs.PerMiB*time.Duration(s.Size())>>20; cost > 0 {
		// time.Sleep would round a tenth of a millisecond up to a whole one.
		for left := unix.NsecToTimespec(int64(cost)); errors.Is(unix.Nanosleep(&left, &left), unix.EINTR); {
			continue
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pos != s.From() {
		return shard.ErrMoved
	}
	d.pos = s.To()
	return nil
}
