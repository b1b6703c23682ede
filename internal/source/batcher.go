package source

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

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

// A batcher turns one try's transactions into entries, as a connector.Appender. Only keepSyncing may run beside its methods.
type batcher struct {
	*Runner
	producer *writer.Stream
	maxEntry int
	// at is as of the entry that is cut next, or else the last.
	at           checkpoint
	storedFormat int

	// These are of the transaction that is being read: what has yet to be cut, where it commits, and its parts so far.
	draft  span.Draft
	commit connector.Offset
	parts  uint32

	batch     rpc.Batch
	batchSize int
	commits   []connector.Offset // of the batch's entries
	cutAt     checkpoint         // as of its last entry

	latest   atomic.Pointer[receipt]
	appended notify.Bell
}

type receipt struct {
	writer.Receipt
	offset connector.Offset
}

func openBatcher(r *Runner) (*batcher, error) {
	producer, err := r.log.OpenStream(writer.SourcePrefix+r.Name, 0, 0, func(error) {})
	if err != nil {
		return nil, err
	}
	at, err := r.resume(producer.Progress)
	if err != nil {
		producer.Close()
		return nil, err
	}
	return &batcher{
		Runner: r, producer: producer, maxEntry: r.log.MaxEntry(), at: at, storedFormat: at.Format,
		batch: rpc.Batch{First: producer.Number + 1}, appended: notify.NewBell(),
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

func (b *batcher) close() { b.producer.Close() }

func (b *batcher) Checkpoint() connector.Checkpoint { return b.at.Checkpoint }
func (b *batcher) SetDetail(detail any)             { b.at.detail = detail }

func (b *batcher) ReadDetail(into any) (format int, err error) {
	if b.storedFormat == 0 {
		return 0, nil
	}
	return b.storedFormat, decode("checkpoint", b.producer.Checkpoint, into)
}

func (b *batcher) Begin(commit connector.Offset) (known uint64) {
	b.draft.Take(0, false)
	b.commit, b.parts = commit, 0
	if b.at.Commit == commit {
		b.parts, known = b.at.Parts, b.at.Changes
	}
	return known
}

func tooLarge(size, maxEntry int) error {
	return fmt.Errorf("%w: it has %s, and an entry of this log holds %s", connector.ErrUnfit, limit.Size(size), limit.Size(maxEntry))
}

// Add stores no progress for a part that ends before the first change. So a copy, which counts none, is never resumed.
func (b *batcher) Add(ctx context.Context, before uint64, mutations []span.Mutation) error {
	size := b.draft.SizeWith(mutations...)
	if b.draft.Len() > 0 && (size > b.maxEntry || b.parts > 0 && size > partBytes) {
		b.parts++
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

// End makes no entry for a transaction that has nothing for the log.
func (b *batcher) End(ctx context.Context, next connector.Offset) error {
	if b.draft.Len() == 0 && b.parts == 0 {
		return nil
	}
	if b.parts > 0 {
		b.parts++
	}
	b.at.Checkpoint = connector.Checkpoint{Offset: next}
	return b.cut(ctx, true)
}

func (b *batcher) Advance(ctx context.Context, next connector.Offset) error {
	b.Begin(next - 1)
	b.parts, b.at.Offset = 0, next
	return errors.Join(b.cut(ctx, true), b.Flush(ctx))
}

// cut moves the draft into the batch, as one entry.
func (b *batcher) cut(ctx context.Context, last bool) error {
	t, full := rpc.Transaction{Transaction: b.draft.Take(b.parts, last)}, min(batchBytes, b.maxEntry)
	if b.batchSize > 0 && b.batchSize+t.Size() > full {
		if err := b.Flush(ctx); err != nil {
			return err
		}
	}
	b.batch.Transactions, b.commits, b.cutAt = append(b.batch.Transactions, t), append(b.commits, b.commit), b.at
	b.batchSize += t.Size() + entryBytes
	if b.batchSize >= full {
		return b.Flush(ctx)
	}
	return nil
}

func (b *batcher) Flush(ctx context.Context) (err error) {
	n := len(b.batch.Transactions)
	if n == 0 {
		return nil
	}
	b.cutAt.Format = stateFormat
	b.batch.Transactions[n-1].Checkpoint, err = joinObjects(b.cutAt, b.cutAt.detail)
	if err != nil {
		return err
	}
	r, err := b.producer.AppendWhenRoom(ctx, b.batch)
	if errors.Is(err, wal.ErrFull) {
		defer b.update(func(s *status) { s.failure = nil })
	}
	for errors.Is(err, wal.ErrFull) {
		b.update(func(s *status) { s.failure = err })
		r, err = b.producer.AppendWhenRoom(ctx, b.batch)
	}
	if err != nil {
		return err
	}
	b.progress.appended(b.commits, r.Index)
	b.latest.Store(&receipt{r, b.cutAt.Offset})
	b.appended.Ring()
	clear(b.batch.Transactions)
	b.batch, b.commits, b.batchSize = rpc.Batch{First: r.Number + 1, Transactions: b.batch.Transactions[:0]}, b.commits[:0], 0
	return nil
}

// keepSyncing makes what was appended durable, so that what arrives during one sync shares the next.
func (b *batcher) keepSyncing(ctx context.Context) error {
	for {
		if err := b.appended.Wait(ctx); err != nil {
			return err
		}
		r := b.latest.Load()
		if err := b.log.Sync(r.Receipt); err != nil {
			return err
		}
		b.progress.synced(r.offset, r.Index)
	}
}
