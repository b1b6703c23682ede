package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/notify"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A checkpoint is the source's place in PostgreSQL.
type checkpoint struct {
	Format   int    `json:"format"`
	Epoch    uint64 `json:"epoch"`
	System   string `json:"system"`
	Timeline int32  `json:"timeline"`
	// The log has every transaction whose commit record starts before LSN.
	LSN LSN `json:"lsn"`
	// Of the one whose commit record starts at Commit, it has the first Changes, in so many Parts.
	// They are counted, since the rows of one COPY share an LSN.
	Commit  LSN    `json:"commit,omitempty"`
	Changes uint64 `json:"changes,omitempty"`
	Parts   uint32 `json:"parts,omitempty"`
	// Last is the latest transaction in which the server sent a change, of whatever table.
	Last mark `json:"last"`
}

const (
	batchBytes = 256 << 10
	// partBytes is the size of the later parts of a transaction that has proved too large for an entry.
	partBytes = 1 << 20
)

// A journal turns a session's transactions into entries. Only keepSyncing may run beside its methods.
type journal struct {
	*Source
	producer *logservice.Stream
	maxEntry int
	at       checkpoint // as of the entry that is cut next, or else the last

	// The transaction that is being read: where it commits, and its parts so far.
	draft  span.Draft
	commit LSN
	parts  uint32

	batch     rpc.Batch
	batchSize int
	commits   []LSN      // of the batch's entries
	cutAt     checkpoint // as of its last

	latest   atomic.Pointer[receipt]
	appended notify.Bell
}

type receipt struct {
	logservice.Receipt
	lsn LSN
}

func openJournal(s *Source) (*journal, error) {
	producer, err := s.log.OpenStream(logservice.SourcePrefix+s.Name, 0, 0, func(error) {})
	if err != nil {
		return nil, err
	}
	j := &journal{Source: s, producer: producer, maxEntry: s.log.MaxEntry(), appended: notify.NewBell(), batch: rpc.Batch{First: producer.Number + 1}}
	if j.at, err = s.resume(producer.Progress); err != nil {
		producer.Close()
		return nil, err
	}
	return j, nil
}

// resume reads the checkpoint that the log has, and shows it as the source's progress.
func (s *Source) resume(stored logservice.Progress) (at checkpoint, err error) {
	if len(stored.Checkpoint) > 0 {
		if err := decode("checkpoint", stored.Checkpoint, &at); err != nil {
			return at, fmt.Errorf("source %s: %w", s.Name, err)
		}
	}
	if at.Format == 1 { // it has no mark, so nothing is known of what came before it
		at.Last.LSN = max(at.LSN-1, at.Commit)
	}
	if st := s.book.read(); at.Epoch != st.Epoch || st.Phase != following {
		at.LSN = 0
	}
	s.progress.resume(at.LSN, stored.Index)
	return at, nil
}

func (j *journal) close() { j.producer.Close() }

// begin starts the transaction that commits at an LSN, and returns how many of its changes the log has.
func (j *journal) begin(commit LSN) (known uint64) {
	j.draft.Take(0, false)
	if j.commit, j.parts = commit, 0; j.at.Commit == commit {
		j.parts, known = j.at.Parts, j.at.Changes
	}
	return known
}

// errUnfit marks mutations that no entry can hold.
var errUnfit = errors.New("the log cannot take it")

func tooLarge(size, maxEntry int) error {
	return fmt.Errorf("%w: it has %s, and an entry of this log holds %s", errUnfit, limit.Size(size), limit.Size(maxEntry))
}

// checkFit tells why a row's mutation could not be an entry of a log, even by itself.
func checkFit(m span.Mutation, maxEntry int) error {
	if size := new(span.Draft).SizeWith(m); size > maxEntry {
		return tooLarge(size, maxEntry)
	}
	if len(m.Key()) > limit.Key {
		return fmt.Errorf("%w: its key is over the limit of %s", errUnfit, limit.Size(limit.Key))
	}
	return nil
}

// add adds the mutations of one change, which so many came before. They stay in one entry. A copy
// is never resumed, and counts no changes.
func (j *journal) add(ctx context.Context, before uint64, mutations ...span.Mutation) error {
	size := j.draft.SizeWith(mutations...)
	if j.draft.Len() > 0 && (size > j.maxEntry || j.parts > 0 && size > partBytes) {
		if j.parts++; before > 0 {
			j.at.Commit, j.at.Changes, j.at.Parts = j.commit, before, j.parts
		}
		if err := j.cut(ctx, false); err != nil {
			return err
		}
		size = j.draft.SizeWith(mutations...)
	}
	if size > j.maxEntry {
		return tooLarge(size, j.maxEntry)
	}
	if err := j.draft.Add(mutations...); err != nil {
		return fmt.Errorf("%w: %w", errUnfit, err)
	}
	return nil
}

// end ends the transaction, after which the log has all before an LSN. One that has nothing for
// the log makes no entry.
func (j *journal) end(ctx context.Context, lsn LSN) error {
	if j.draft.Len() == 0 && j.parts == 0 {
		return nil
	}
	if j.parts > 0 {
		j.parts++
	}
	j.at.LSN, j.at.Commit, j.at.Changes, j.at.Parts = lsn, 0, 0, 0
	return j.cut(ctx, true)
}

// advance stores, with an empty entry, that nothing more for the log commits before an LSN.
func (j *journal) advance(ctx context.Context, lsn LSN) error {
	j.begin(lsn - 1)
	j.parts, j.at.LSN = 0, lsn
	return errors.Join(j.cut(ctx, true), j.flush(ctx))
}

func (j *journal) cut(ctx context.Context, last bool) error {
	t := rpc.Transaction{Transaction: j.draft.Take(j.parts, last)}
	if j.batchSize > 0 && j.batchSize+t.Size() > min(batchBytes, j.maxEntry) {
		if err := j.flush(ctx); err != nil {
			return err
		}
	}
	j.batch.Transactions, j.commits, j.cutAt = append(j.batch.Transactions, t), append(j.commits, j.commit), j.at
	if j.batchSize += t.Size() + entryBytes; j.batchSize >= min(batchBytes, j.maxEntry) {
		return j.flush(ctx)
	}
	return nil
}

// entryBytes is at least what the log adds to a transaction.
const entryBytes = 64

// flush appends the entries that have been cut. It waits for room as long as it takes.
func (j *journal) flush(ctx context.Context) (err error) {
	n := len(j.batch.Transactions)
	if n == 0 {
		return nil
	}
	j.cutAt.Format = stateFormat
	if j.batch.Transactions[n-1].Checkpoint, err = json.Marshal(j.cutAt); err != nil {
		return err
	}
	r, err := j.producer.AppendWhenRoom(ctx, j.batch)
	if errors.Is(err, wal.ErrFull) {
		defer j.post(func(b *board) { b.failure = nil })
	}
	for errors.Is(err, wal.ErrFull) {
		j.post(func(b *board) { b.failure = err })
		r, err = j.producer.AppendWhenRoom(ctx, j.batch)
	}
	if err != nil {
		return err
	}
	j.progress.appended(j.commits, r.Index)
	j.latest.Store(&receipt{r, j.cutAt.LSN})
	j.appended.Ring()
	clear(j.batch.Transactions)
	j.batch, j.commits, j.batchSize = rpc.Batch{First: r.Number + 1, Transactions: j.batch.Transactions[:0]}, j.commits[:0], 0
	return nil
}

// keepSyncing makes what was appended durable, so that what arrives during a sync shares the next.
func (j *journal) keepSyncing(ctx context.Context) error {
	for {
		if err := j.appended.Wait(ctx); err != nil {
			return err
		}
		r := j.latest.Load()
		if err := j.log.Sync(r.Receipt); err != nil {
			return err
		}
		j.progress.synced(r.lsn, r.Index)
	}
}
