package kafka

import (
	"context"
	"slices"
	"sort"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/log/kafka/partition"
)

const (
	tailBytes = 4 * partition.GroupBytes
	// recordBytes stands for what a record costs in memory beside its value.
	recordBytes = 512
)

// A tail is the latest batches that a writer has read back through one view. The readers of its daemon take them from
// there, so that each is fetched once.
type tail struct {
	view view

	mu      sync.Mutex
	changed notify.Cond
	// batches have every offset from start up to end.
	batches    [][]*kgo.Record
	start, end int64
	bytes      int
	closed     bool
}

// shareTail makes a new tail, which starts at an offset, the one that readers use.
func (l *Log) shareTail(v view, offset int64) *tail {
	t := &tail{view: v, start: offset, end: offset}
	l.tail.Store(t)
	return t
}

func sizeOf(batch []*kgo.Record) (size int) {
	for _, r := range batch {
		size += len(r.Value) + recordBytes
	}
	return size
}

func (t *tail) add(batch []*kgo.Record) {
	if len(batch) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.batches, t.end, t.bytes = append(t.batches, batch), t.end+int64(len(batch)), t.bytes+sizeOf(batch)
	for t.bytes > tailBytes && len(t.batches) > 1 {
		t.start, t.bytes = t.start+int64(len(t.batches[0])), t.bytes-sizeOf(t.batches[0])
		t.batches[0] = nil
		t.batches = t.batches[1:]
	}
	t.changed.Broadcast()
}

func (t *tail) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed, t.batches = true, nil
	t.changed.Broadcast()
}

// await returns the records from an offset to the end of their batch, as soon as there are any. It returns nil if they
// must be fetched instead.
func (t *tail) await(ctx context.Context, v view, offset int64) []*kgo.Record {
	if t == nil || t.view.id != v.id || t.view.epoch != v.epoch {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed.Wait(ctx, &t.mu, func() bool { return t.closed || offset < t.end }) != nil || t.closed || offset < t.start {
		return nil
	}
	batch := t.batches[sort.Search(len(t.batches), func(i int) bool { return t.batches[i][0].Offset > offset })-1]
	return slices.Clip(batch[offset-batch[0].Offset:])
}
