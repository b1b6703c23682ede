package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/span"
)

// A history caches where a partition's latest leader epochs begin. It stays valid until the leader changes.
type history struct {
	id     [16]byte
	epoch  int32
	ranges partition.Epochs
	// earlier is the epoch that precedes the oldest range.
	earlier int32
}

// position returns the position of an index up to the view's end. One whose record has been deleted gets the
// epoch of the first record that is left.
func (l *Log) position(ctx context.Context, client *kgo.Client, v view, index uint64) (span.Position, error) {
	if index == 0 {
		return span.NewPosition(v.logID(), 0, 0, 0), nil
	}
	ranges, err := l.epochsBackTo(ctx, client, v, max(int64(index)-1, v.start))
	if err != nil {
		return span.Position{}, err
	}
	return span.NewPosition(v.logID(), uint64(ranges[len(ranges)-1].Number), index, 0), nil
}

// epochsBackTo returns the epochs from the current one back to the one that contains an offset.
func (l *Log) epochsBackTo(ctx context.Context, client *kgo.Client, v view, offset int64) (partition.Epochs, error) {
	h := history{id: v.id, epoch: v.epoch, earlier: v.epoch}
	if known := l.history.Load(); known != nil && known.id == v.id && known.epoch == v.epoch {
		h = *known
	}
	for {
		if i := h.ranges.Find(offset); i >= 0 {
			return slices.Clip(h.ranges[:i+1]), nil
		}
		r := partition.Epoch{Number: h.earlier}
		if r.Number > 0 {
			var err error
			h.earlier, r.Start, err = v.previousEpoch(ctx, client, r.Number)
			if err != nil {
				return nil, err
			}
			if len(h.ranges) > 0 && r.Start >= h.ranges[len(h.ranges)-1].Start { // the broker has forgotten all before
				return nil, errTrimmedMeanwhile
			}
		}
		h.ranges = append(slices.Clip(h.ranges), r)
		l.history.Store(new(h))
	}
}

// extentOf returns what a view of the log holds.
func (l *Log) extentOf(ctx context.Context, v view) (partition.Extent, error) {
	epochs, err := l.epochsBackTo(ctx, l.shared, v, v.start)
	return partition.Extent{Start: v.start, End: v.end, Epochs: epochs}, err
}
