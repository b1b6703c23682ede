package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A checkpoint is stored as one JSON object with the members of its detail.
type checkpoint struct {
	Format int    `json:"format"`
	Epoch  uint64 `json:"epoch"`
	connector.Checkpoint
	detail any
}

const (
	batchBytes = 256 << 10
	// partBytes is the size of the later parts of a transaction that has proved too large for an entry.
	partBytes = 1 << 20
	// entryBytes is at least what the log adds to a transaction.
	entryBytes = 64
)

// A batcher turns one try's transactions, and whatever else is appended between them, into entries.
type batcher struct {
	*Runner
	producer     *writer.Stream
	maxEntry     int
	storedFormat int

	// turn holds a value while somebody may append. It guards the fields from here to latest.
	turn chan struct{}
	// broken is a failure after which the tables' states may be ahead of the draft, so that nothing more may be appended.
	broken error
	// at is as of the entry that is cut next, or else the last. Only the stream changes it.
	at checkpoint
	// These are of the entry that is being made: what has yet to be cut, the tables whose states have changed with that,
	// where it commits, and its parts so far. One that is no transaction of the source has no parts.
	draft     span.Draft
	edited    map[string]bool
	commit    connector.Offset
	parts     uint32
	isBetween bool

	batch      rpc.Batch
	batchSize  int
	batchState map[string][]byte
	commits    []connector.Offset // of the batch's entries
	cutAt      checkpoint         // as of its last entry
	cutEdits   uint64             // the runner's edits by then

	latest   atomic.Pointer[receipt]
	appended notify.Bell
	// inTransaction belongs to the stream, and means that it has the turn.
	inTransaction bool
	stream        streamPlace
	reserved      reservations
}

// A streamPlace is how far the stream has come, including transactions that made no entry.
type streamPlace struct {
	mu        sync.Mutex
	changed   notify.Cond
	connected bool
	offset    connector.Offset
	// changedAt is when a transaction last made an entry, in Unix nanoseconds.
	changedAt atomic.Int64
}

func (p *streamPlace) hasChangedWithin(d time.Duration) bool {
	return time.Since(time.Unix(0, p.changedAt.Load())) < d
}

func (p *streamPlace) advance(offset connector.Offset, connected bool) connector.Offset {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offset, p.connected = max(p.offset, offset), p.connected || connected
	p.changed.Broadcast()
	return p.offset
}

func (b *batcher) Await(ctx context.Context, offset connector.Offset) error {
	p := &b.stream
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.changed.Wait(ctx, &p.mu, func() bool { return p.connected && p.offset >= offset })
}

type receipt struct {
	writer.Receipt
	offset connector.Offset
	edits  uint64
}

func openBatcher(r *Runner) (*batcher, error) {
	producer, err := r.log.OpenStream(writer.SourcePrefix+r.Name, 0, 0, func(error) {})
	if err != nil {
		return nil, err
	}
	var at checkpoint
	err = r.store.load()
	if err == nil && r.store.tablesInState {
		err = r.store.write(func(*edit) {})
	}
	if err == nil {
		at, err = r.resume(producer.Progress)
	}
	if err != nil {
		producer.Close()
		return nil, err
	}
	r.update(func(s *status) { s.durableEdits = r.edits.Load() }) // the states are again as the log has them
	return &batcher{
		Runner: r, producer: producer, maxEntry: r.log.MaxEntry(), at: at, storedFormat: at.Format,
		batch: rpc.Batch{First: producer.Number + 1}, appended: notify.NewBell(),
		turn: make(chan struct{}, 1), edited: map[string]bool{}, batchState: map[string][]byte{},
	}, nil
}

// resume reads the checkpoint that the log has, and shows it as the source's progress.
func (r *Runner) resume(stored writer.Progress) (at checkpoint, err error) {
	if len(stored.Checkpoint) > 0 {
		if err := decode("checkpoint", stored.Checkpoint, &at); err != nil {
			return at, fmt.Errorf("source %s: %w", r.Name, err)
		}
	}
	if s := r.store.state(); at.Epoch != s.Epoch || s.Phase != connector.Following {
		at.Offset = 0
	}
	r.progress.resume(at.Offset, stored.Index)
	return at, nil
}

func (b *batcher) close() { b.producer.Close(); b.reserved.releaseAll() }

func (b *batcher) Checkpoint() connector.Checkpoint { return b.at.Checkpoint }
func (b *batcher) SetDetail(detail any)             { b.at.detail = detail }

func (b *batcher) ReadDetail(into any) (format int, err error) {
	if b.storedFormat == 0 {
		return 0, nil
	}
	return b.storedFormat, decode("checkpoint", b.producer.Checkpoint, into)
}

// begin takes the turn for a transaction of the stream.
func (b *batcher) begin(commit connector.Offset) (known uint64) {
	b.turn <- struct{}{} // whoever has it lets go once its context ends
	b.inTransaction, b.commit, b.parts = true, commit, 0
	if b.at.Commit == commit {
		b.parts, known = b.at.Parts, b.at.Changes
	}
	return known
}

func tooLarge(size, maxEntry int) error {
	return fmt.Errorf("%w: it has %s, and an entry of this log holds %s", connector.ErrUnfit, limit.Size(size), limit.Size(maxEntry))
}

// add stores no progress for a part that ends before the first change. It needs the turn.
func (b *batcher) add(ctx context.Context, before uint64, mutations ...span.Mutation) error {
	size := b.draft.SizeWith(mutations...)
	if b.draft.Len() > 0 && (size > b.maxEntry || (b.parts > 0 || b.isBetween) && size > partBytes) {
		if !b.isBetween {
			b.parts++
		}
		if before > 0 {
			b.at.Commit, b.at.Changes, b.at.Parts = b.commit, before, b.parts
		}
		if err := b.cut(ctx, false); err != nil {
			return err
		}
		size = b.draft.SizeWith(mutations...)
	}
	if size > b.maxEntry {
		return tooLarge(size, b.maxEntry)
	}
	if err := b.draft.Add(mutations...); err != nil {
		return fmt.Errorf("%w: %w", connector.ErrUnfit, err)
	}
	return nil
}

// withdraw takes a table's changes out of the entry that is being made. It needs the turn.
func (b *batcher) withdraw(table string) {
	for m := range b.draft.Take(0, false).Mutations() {
		if m.Table() != table || m.Op() == span.OpAlter {
			_ = b.draft.Add(m) // it has fitted once
		}
	}
}

// End makes no entry for a transaction that has nothing for the log.
func (b *batcher) End(ctx context.Context, next connector.Offset) (err error) {
	b.stream.advance(next, false)
	if b.draft.Len() > 0 || b.parts > 0 || len(b.edited) > 0 {
		if b.parts > 0 {
			b.parts++
		}
		b.changes.Add(1)
		b.stream.changedAt.Store(time.Now().UnixNano())
		b.at.Checkpoint = connector.Checkpoint{Offset: next}
		err = b.cut(ctx, true)
	}
	b.inTransaction = false
	return b.release(err)
}

func (b *batcher) Advance(ctx context.Context, next connector.Offset) error {
	b.turn <- struct{}{}
	b.stream.advance(next, false)
	b.commit, b.parts, b.at.Offset = next-1, 0, next
	return b.release(cmp.Or(b.cut(ctx, true), b.flush(ctx)))
}

func (b *batcher) Flush(ctx context.Context) error {
	if b.inTransaction {
		return b.flush(ctx)
	}
	b.turn <- struct{}{}
	return b.release(b.flush(ctx))
}

func (b *batcher) Between(ctx context.Context, f func() error) error {
	select {
	case b.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	b.isBetween, b.commit, b.parts = true, max(b.stream.advance(0, false), b.at.Offset)-1, 0
	err := f()
	if err == nil && (b.draft.Len() > 0 || len(b.edited) > 0) {
		err = b.cut(ctx, true)
	}
	if err == nil {
		err = b.flush(ctx)
	}
	b.isBetween = false
	return b.release(err)
}

// release gives up the turn, whose work has ended with the error.
func (b *batcher) release(err error) error {
	b.broken = cmp.Or(b.broken, err)
	err = b.broken
	b.releaseAppendedSchemas()
	<-b.turn
	return err
}

// cut moves the draft into the batch, as one entry with the states that have changed. It needs the turn.
func (b *batcher) cut(ctx context.Context, last bool) (err error) {
	if b.broken != nil {
		return b.broken
	}
	t, full := rpc.Transaction{Transaction: b.draft.Take(b.parts, last)}, min(batchBytes, b.maxEntry)
	if b.batchSize > 0 && b.batchSize+t.Size() > full {
		if err := b.flush(ctx); err != nil {
			return err
		}
	}
	for name := range b.edited {
		b.batchState[name], err = b.store.encodeTable(name)
		if err != nil {
			return err
		}
		b.batchSize += len(b.batchState[name])
		delete(b.edited, name)
	}
	b.batch.Transactions, b.commits, b.cutAt = append(b.batch.Transactions, t), append(b.commits, b.commit), b.at
	// A transaction that made no entry must not come again after this one, since a table's state may have changed meanwhile.
	b.cutAt.Offset = max(b.cutAt.Offset, b.stream.advance(0, false))
	b.cutEdits = b.edits.Load()
	b.batchSize += t.Size() + entryBytes
	if b.batchSize >= full {
		return b.flush(ctx)
	}
	return nil
}

// flush needs the turn.
func (b *batcher) flush(ctx context.Context) (err error) {
	if b.broken != nil {
		return b.broken
	}
	n := len(b.batch.Transactions)
	if n == 0 {
		return nil
	}
	b.cutAt.Format = stateFormat
	b.batch.Transactions[n-1].Checkpoint, err = joinObjects(b.cutAt, b.cutAt.detail)
	if err != nil {
		return err
	}
	r, err := b.producer.AppendWithState(ctx, b.batch, b.batchState)
	if errors.Is(err, wal.ErrFull) {
		defer b.update(func(s *status) { s.failure = nil })
	}
	for errors.Is(err, wal.ErrFull) {
		b.update(func(s *status) { s.failure = err })
		r, err = b.producer.AppendWithState(ctx, b.batch, b.batchState)
	}
	if err != nil {
		return err
	}
	b.progress.appended(b.commits, r.Index)
	b.latest.Store(&receipt{r, b.cutAt.Offset, b.cutEdits})
	b.appended.Ring()
	clear(b.batch.Transactions)
	if len(b.batchState) > 0 {
		b.batchState = map[string][]byte{}
	}
	b.batch, b.commits, b.batchSize = rpc.Batch{First: r.Number + 1, Transactions: b.batch.Transactions[:0]}, b.commits[:0], 0
	return nil
}

// keepSyncing makes what was appended durable, so that what arrives during one sync shares the next.
func (b *batcher) keepSyncing(ctx context.Context) error {
	for edits := uint64(0); ; {
		if err := b.appended.Wait(ctx); err != nil {
			return err
		}
		r := b.latest.Load()
		if err := b.log.Sync(r.Receipt); err != nil {
			return err
		}
		b.progress.synced(r.offset, r.Index)
		if r.edits != edits {
			edits = r.edits
			b.update(func(s *status) { s.durableEdits = edits })
		}
	}
}
