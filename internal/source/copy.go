package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// A copyQueue has the tables whose copies wait for a worker. One may be there whose copy is no longer wanted.
type copyQueue struct {
	mu     sync.Mutex
	names  []string
	queued map[string]bool
	added  notify.Bell
}

func (q *copyQueue) add(name string, first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.queued[name]:
		return
	case first:
		q.names = slices.Insert(q.names, 0, name)
	default:
		q.names = append(q.names, name)
	}
	if q.queued == nil {
		q.queued = map[string]bool{}
	}
	q.queued[name] = true
	q.added.Ring()
}

func (q *copyQueue) take(ctx context.Context) (name string, err error) {
	for err == nil {
		q.mu.Lock()
		if len(q.names) > 0 {
			name, q.names = q.names[0], q.names[1:]
			delete(q.queued, name)
		}
		q.mu.Unlock()
		if name != "" {
			break
		}
		err = q.added.Wait(ctx)
	}
	return name, err
}

// copies are what the copies of one try share.
type copies struct {
	*feed
	copier connector.Copier
	// try is the context for appending. That of a single copy must not end an append halfway.
	try context.Context
	// reading bounds the queries on the database, and chunks the chunks in memory.
	reading, chunks *semaphore.Weighted
	bandwidth       *rate.Limiter
	appends         recentAppends
}

func (f *feed) RunCopies(ctx context.Context, copier connector.Copier) error {
	if err := f.Await(ctx, 0); err != nil {
		return err
	}
	workers := cmp.Or(f.CopyWorkers, defaultCopyWorkers)
	group, ctx := errgroup.WithContext(ctx)
	all := &copies{
		feed: f, copier: copier, try: ctx, reading: semaphore.NewWeighted(int64(workers)), chunks: semaphore.NewWeighted(int64(2 * workers)),
		bandwidth: rate.NewLimiter(rate.Inf, chunkBytes),
	}
	if f.CopyBytesPerSecond > 0 {
		all.bandwidth.SetLimit(rate.Limit(f.CopyBytesPerSecond))
	}
	// There are more tables than workers, so that a small table need not wait for the large ones.
	tables := semaphore.NewWeighted(int64(2 * workers))
	for tables.Acquire(ctx, 1) == nil {
		name, err := f.queue.take(ctx)
		if err != nil {
			break
		}
		group.Go(func() error { return all.work(name, func() { tables.Release(1) }) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// A tableCopy is one worker's try at a copy.
type tableCopy struct {
	*copies
	name   string
	schema span.Schema
	kind   span.Copy
	ctx    context.Context
	stop   context.CancelFunc
	shown  copyProgress

	// These need the turn. A table with a key has the window, and any other the held changes.
	window window
	held   *heldChanges
}

// A copyProgress is what status shows of a copy.
type copyProgress struct {
	estimate, rows atomic.Uint64
	began          time.Time
	rowsBefore     uint64
	waiting        atomic.Pointer[string]
}

// work works on a copy until it ends or fails. A failure of the database costs only this table a wait.
func (all *copies) work(name string, release func()) error {
	c := &tableCopy{copies: all, name: name, window: window{keys: map[string]*keyChanges{}}}
	c.ctx, c.stop = context.WithCancel(all.try)
	defer c.stop()
	err := c.run()
	release()
	wasStopped := c.ctx.Err() != nil
	broken := all.Between(all.try, func() error {
		if all.running[name] == c {
			all.stopWorker(name)
		}
		return nil
	})
	c.held.close()
	if broken != nil || wasStopped || err == nil {
		return broken
	}
	all.wake.Ring()                                          // the table may have been altered
	_ = retry.Sleep(all.try, all.copyFailed(name, err), nil) // the queue is not read once the try has ended
	all.queue.add(name, true)
	return nil
}

// stopWorker ends the try at a table's copy, if there is one. It needs the turn.
func (f *feed) stopWorker(name string) {
	if c := f.running[name]; c != nil {
		c.stop()
		delete(f.running, name)
		f.update(func(s *status) { delete(s.copying, name) })
	}
}

// restartWorker ends the try at a table's copy, and has the next come before any other table's. It needs the turn.
func (f *feed) restartWorker(name string) {
	f.stopWorker(name)
	f.queue.add(name, true)
}

func (c *tableCopy) run() error {
	var repaired []string
	for _, t := range c.targets.Takers(c.ctx, c.name) {
		if t.Repairs && !t.Migrates {
			repaired = append(repaired, t.Name)
		}
	}
	var t tableState
	err := c.Between(c.try, func() (err error) {
		t, err = c.start(repaired)
		return err
	})
	if err != nil || c.kind == span.NoCopy {
		return err
	}
	reader, err := c.copier.OpenCopy(c.ctx, c.name, t.sourceView(), func(why string) { c.shown.waiting.Store(&why) })
	if err != nil {
		return err
	}
	c.shown.waiting.Store(nil)
	c.shown.estimate.Store(reader.Estimate())
	if c.held != nil {
		return c.copyWhole(reader)
	}
	return c.copyInChunks(reader)
}

// start begins the copy, or goes on with one that has begun. It leaves kind at NoCopy if there is nothing to do. It
// needs the turn.
func (c *tableCopy) start(repaired []string) (tableState, error) {
	t, _ := c.store.table(c.name)
	if t.Copy == nil || t.Schema == 0 || c.running[c.name] != nil {
		return t, nil
	}
	c.schema = c.feed.schema(t.Schema)
	keyless := len(c.schema.Key()) == 0
	if keyless {
		c.held = new(heldChanges)
	}
	if t.Copy.Kind == span.NoCopy || keyless { // whose snapshot has gone with the earlier try
		if err := c.begin(&t, keyless, repaired); err != nil {
			return t, err
		}
	}
	c.kind, c.running[c.name] = t.Copy.Kind, c
	c.shown.began, c.shown.rowsBefore = time.Now(), t.Copy.Rows
	c.shown.rows.Store(t.Copy.Rows)
	c.update(func(s *status) { s.copying[c.name] = &c.shown })
	return t, nil
}

func (c *tableCopy) begin(t *tableState, keyless bool, repaired []string) error {
	next := &copyState{Kind: span.RepairCopy, For: repaired}
	switch {
	case t.Asked:
		next.Kind = span.AskedCopy
	case t.isShown() && len(t.Partitions) > 0:
		next.Kind, next.Partition = span.PartitionCopy, t.Partitions[0].ID
	case t.isShown() && !keyless: // the changes of a table with no key are held back, for every store
		next.Kind = span.FallbackCopy
	}
	if next.Kind == span.AskedCopy || next.Kind == span.RepairCopy {
		t.Stale, t.Diverged, t.Partitions, t.Lacking = cmp.Or(t.Stale, t.Missed.Cause, "it is being copied"), "", nil, nil
	}
	t.Copy, t.Refilling = next, t.Refilling || next.Kind == span.FallbackCopy
	t.Generation++
	emptying := c.withCopyOrigin(truncate(c.schema).AsCopied(next.Kind), c.stream.advance(0, false))
	err := c.add(c.try, 0, span.Alter(c.schema, c.alteration(span.BeginCopy, *t)).AsCopied(next.Kind), emptying)
	c.put(c.name, t)
	c.logger.Info("copying a table", "table", c.name)
	return err
}

// inTurn calls f with the table's state and stores that, unless the copy has been stopped.
func (c *tableCopy) inTurn(f func(t *tableState) error) error {
	var stopped error
	err := c.Between(c.try, func() error {
		stopped = context.Cause(c.ctx)
		if stopped != nil {
			return nil
		}
		t, _ := c.store.table(c.name)
		err := f(&t)
		c.put(c.name, &t)
		return err
	})
	return cmp.Or(err, stopped)
}

// largeCopyRows is how many rows make a copy's end worth preparing.
const largeCopyRows = 20_000

// prepareEnd lets stores build a large copy's indexes while their other tables go on.
func (c *tableCopy) prepareEnd() {
	if r := c.latest.Load(); c.shown.rows.Load() >= largeCopyRows && c.kind != span.FallbackCopy && r != nil {
		var structure []byte
		if t, _ := c.store.table(c.name); c.kind != span.PartitionCopy { // whose rows are merged
			structure = connector.StructureOf(t.detail)
		}
		c.targets.PrepareCopy(c.ctx, c.schema, structure, r.Index)
	}
}

// end leaves the table queued if a partition is still stale. It needs the turn.
func (c *tableCopy) end(t *tableState) error {
	if err := c.add(c.try, 0, span.Alter(c.schema, c.alteration(span.EndCopy, *t)).AsCopied(c.kind)); err != nil {
		return err
	}
	ended := t.Copy
	t.Copy, t.Diverged = nil, cmp.Or(t.Diverged, ended.Omitted.String())
	switch {
	case c.kind == span.PartitionCopy:
		if ended.Rows > 0 {
			c.miss(t, t.Partitions[0].Cause)
		}
		t.Partitions = t.Partitions[1:]
	case ended.Outdated:
	case t.Asked:
		t.Missed = missed{}
	default:
		t.Missed.Repaired = ended.For
	}
	t.Shown, t.Stale, t.Asked, t.Replaced = t.Schema, "", false, false
	t.Refilling = t.Refilling && c.kind == span.PartitionCopy
	if len(t.Partitions) > 0 {
		t.Copy = new(copyState)
	}
	return nil
}

// maxAgain bounds the keys that a copy must read again. Past it, the copy starts over.
const maxAgain = 1000

// addDuringCopy adds a change to a table whose copy has begun. It needs the turn.
func (f *feed) addDuringCopy(ctx context.Context, before uint64, name string, t tableState, mutations []span.Mutation) error {
	for i, m := range mutations {
		mutations[i] = m.InCopy(t.Copy.Kind)
	}
	c, last := f.running[name], mutations[len(mutations)-1]
	if len(t.detail.KeyColumns()) == 0 {
		return f.hold(c, mutations)
	}
	flaw := f.addChange(ctx, before, mutations...)
	if flaw != nil && !errors.Is(flaw, connector.ErrUnfit) {
		return flaw
	}
	moved := last.Partial() && len(mutations) > 1
	if moved && (!t.Copy.Read || hasKey(t.Copy.Again, mutations[0].Key())) && !hasKey(t.Copy.Again, last.Key()) {
		t.editCopy().Again = append(slices.Clip(t.Copy.Again), bytes.Clone(last.Key()))
		if len(t.Copy.Again) > maxAgain {
			t.Copy = new(copyState)
		}
		f.put(name, &t)
	}
	if c == nil {
		return flaw
	}
	for _, m := range mutations {
		if err := c.window.record(f.transaction, m, moved); err != nil {
			return err
		}
	}
	// The next try's chunks see this transaction, so they need no window for it.
	if last.Op() == span.OpTruncate || c.window.bytes > maxWindowBytes {
		f.restartWorker(name)
	}
	return flaw
}

func hasKey(keys [][]byte, key []byte) bool {
	return slices.ContainsFunc(keys, func(other []byte) bool { return bytes.Equal(other, key) })
}

func truncate(schema span.Schema) span.Mutation {
	return span.Truncate(schema.Table()).WithSchema(schema.ID())
}

// flawOf returns why a row could not go into a log, even in pieces.
func flawOf(row *connector.Row) error {
	if row.Flaw == nil && len(row.Put.Key()) > limit.Key {
		return fmt.Errorf("%w: its key is over the limit of %s", connector.ErrUnfit, limit.Size(limit.Key))
	}
	return row.Flaw
}
