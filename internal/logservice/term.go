package logservice

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/logplayer/logplayer/internal/disk"
	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/span"
)

// A Term is a storage that several daemons take turns to write, for as long as this one's turn lasts.
type Term interface {
	Storage
	fmt.Stringer
	// MaxEntry returns the size of the largest transaction that it takes.
	MaxEntry() int
	// AwaitRoom returns once more may be appended.
	AwaitRoom(ctx context.Context) error
	// Lost tells whether an entry that was committed is gone, other than by retention.
	Lost(ctx context.Context, index uint64) (bool, error)
}

// NewWriter goes on from where the last writer stopped.
func NewWriter(ctx context.Context, name string, term Term) (*Writer, error) {
	w := &Writer{log: term, env: disk.Env{}.WithDefaults(), room: endless{term}, maxEntry: term.MaxEntry(), standingRoom: maxStandingBytes}
	if err := w.load(name, term.String()); err != nil {
		return nil, err
	}
	w.first = w.name // there is no other
	latestFirst := func(a, b string) int { return cmp.Compare(w.producers[b].Index, w.producers[a].Index) }
	for _, name := range slices.SortedFunc(maps.Keys(w.producers), latestFirst) {
		p := w.producers[name]
		if p.lost {
			continue
		}
		var err error
		if p.lost, err = term.Lost(ctx, p.Index); err != nil || !p.lost {
			return w, cmp.Or(err, w.commit())
		}
		if _, err := w.note(p.note(name)); err != nil {
			return nil, err
		}
	}
	return w, w.commit()
}

// endless is the room of a storage whose retention waits for nobody.
type endless struct{ term Term }

func (e endless) checkSize(t span.Transaction) error {
	if size := len(t.Bytes()); size > e.term.MaxEntry() {
		return fmt.Errorf("it has %d bytes, over the limit of %s for an entry of %v. Raise the topic's max.message.bytes", size, limit.Size(e.term.MaxEntry()), e.term)
	}
	return nil
}

func (e endless) withRoom(batch rpc.Batch, add func() error) error {
	for _, t := range batch.Transactions {
		if err := e.checkSize(t.Transaction); err != nil {
			return invalid(fmt.Errorf("the transaction: %w", err))
		}
	}
	return add()
}

func (e endless) untilRoom(ctx context.Context, try func() error) error {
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
			p.stream.opening.ended(cause)
		}
	}
}
