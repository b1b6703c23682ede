package kafkalog

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/span"
)

// A history is where a partition's latest epochs begin. While one leader lasts, that does not change.
type history struct {
	id     [16]byte
	epoch  int32
	reigns []reign // the latest first
	// earlier is the epoch before the last of those.
	earlier int32
}

type reign struct {
	epoch int32
	start int64
}

// position returns that of an index from the view's start to its end. For the start, whose record is
// gone, it has the epoch of the next.
func (l *Log) position(ctx context.Context, client *kgo.Client, v view, index uint64) (span.Position, error) {
	if index == 0 {
		return span.NewPosition(v.logID(), 0, 0, 0), nil
	}
	h := history{id: v.id, epoch: v.epoch, earlier: v.epoch}
	if known := l.history.Load(); known != nil && known.id == v.id && known.epoch == v.epoch {
		h = *known
	}
	for offset := max(int64(index)-1, v.start); ; {
		if i := slices.IndexFunc(h.reigns, func(r reign) bool { return r.start <= offset }); i >= 0 {
			return span.NewPosition(v.logID(), uint64(h.reigns[i].epoch), index, 0), nil
		}
		r := reign{epoch: h.earlier}
		if r.epoch > 0 {
			var err error
			if h.earlier, r.start, err = v.before(ctx, client, r.epoch); err != nil {
				return span.Position{}, err
			}
			if len(h.reigns) > 0 && r.start >= h.reigns[len(h.reigns)-1].start { // the broker has forgotten all before
				return span.Position{}, errTrimmedMeanwhile
			}
		}
		h.reigns = append(slices.Clip(h.reigns), r)
		l.history.Store(new(h))
	}
}
