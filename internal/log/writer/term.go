package writer

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A Term is one daemon's time as the elected writer of a storage that several share.
type Term interface {
	Storage
	fmt.Stringer
	// MaxEntry returns the size of the largest transaction that it takes.
	MaxEntry() int
	// AwaitRoom returns once more may be appended.
	AwaitRoom(ctx context.Context) error
	// Lost reports whether the entry that a note names is gone, other than by retention.
	Lost(key string, index uint64) bool
}

// OpenTerm goes on from where the last writer stopped. It marks the producers whose latest entries the storage has lost.
func OpenTerm(name string, term Term) (*Writer, error) {
	w, err := Open(Options{Name: name, Place: term.String(), Storage: term, Space: retentionOnly{term}, MaxEntry: term.MaxEntry(), MaxProducerBytes: MaxProducerBytes})
	if err != nil {
		return nil, err
	}
	w.first = w.name // there is no other
	var marks []wal.Note
	for name, p := range w.producers {
		if !p.lost && term.Lost(producerPrefix+name, p.Index) {
			p.lost = true
			marks = append(marks, p.note(name))
		}
	}
	return w, w.Commit(marks...)
}

// retentionOnly is the SpacePolicy of a storage that has no holds, and so is never full.
type retentionOnly struct{ term Term }

func (e retentionOnly) CheckSize(t span.Transaction) error {
	if size := len(t.Bytes()); size > e.term.MaxEntry() {
		return problem.Errorf("it has %d bytes, over the limit of %s for an entry of %v", size, limit.Size(e.term.MaxEntry()), e.term).
			Fix("Raise the topic's max.message.bytes")
	}
	return nil
}

func (e retentionOnly) WithRoom(batch rpc.Batch, add func() error) error {
	for _, t := range batch.Transactions {
		if err := e.CheckSize(t.Transaction); err != nil {
			return rpc.Invalid(fmt.Errorf("the transaction: %w", err))
		}
	}
	return add()
}

func (e retentionOnly) UntilRoom(ctx context.Context, try func() error) error {
	if err := e.term.AwaitRoom(ctx); err != nil {
		return err
	}
	return try()
}

// EndStreams has every producer look for the next writer.
func (w *Writer) EndStreams(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endStreams(cause)
}

func (w *Writer) endStreams(cause error) {
	for _, p := range w.producers {
		if p.stream != nil {
			p.stream.opening.Ended(cause)
		}
	}
}
