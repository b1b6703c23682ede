package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/span"
)

// A history caches where a partition's latest leader epochs begin. It stays valid until the leader changes.
type history struct {
	id     [16]byte
	epoch  int32
	ranges []epochRange // the latest first
	// earlier is the epoch that precedes the oldest range.
	earlier int32
}

// An epochRange is the records of one leader epoch. It ends where the next epoch starts.
type epochRange struct {
	epoch int32
	start int64
}

// position returns the position of an index between the view's start and its end. The record at the start has been
// deleted, so that position gets the epoch of the record after it.
func (l *Log) position(ctx context.Context, client *kgo.Client, v view, index uint64) (span.Position, error) {
	if index == 0 {
		return span.NewPosition(v.logID(), 0, 0, 0), nil
	}
	ranges, err := l.epochsBackTo(ctx, client, v, max(int64(index)-1, v.start))
	if err != nil {
		return span.Position{}, err
	}
	return span.NewPosition(v.logID(), uint64(ranges[len(ranges)-1].epoch), index, 0), nil
}

// epochsBackTo returns the epochs from the current one back to the one that contains an offset.
func (l *Log) epochsBackTo(ctx context.Context, client *kgo.Client, v view, offset int64) ([]epochRange, error) {
	h := history{id: v.id, epoch: v.epoch, earlier: v.epoch}
	if known := l.history.Load(); known != nil && known.id == v.id && known.epoch == v.epoch {
		h = *known
	}
	for {
		if i := findEpoch(h.ranges, offset); i >= 0 {
			return slices.Clip(h.ranges[:i+1]), nil
		}
		r := epochRange{epoch: h.earlier}
		if r.epoch > 0 {
			var err error
			h.earlier, r.start, err = v.previousEpoch(ctx, client, r.epoch)
			if err != nil {
				return nil, err
			}
			if len(h.ranges) > 0 && r.start >= h.ranges[len(h.ranges)-1].start { // the broker has forgotten all before
				return nil, errTrimmedMeanwhile
			}
		}
		h.ranges = append(slices.Clip(h.ranges), r)
		l.history.Store(new(h))
	}
}

// findEpoch returns the index of the range that contains an offset, or -1.
func findEpoch(latestFirst []epochRange, offset int64) int {
	return slices.IndexFunc(latestFirst, func(r epochRange) bool { return r.start <= offset })
}

// epochsNote stores the epoch ranges as of the start of the latest term, because Kafka forgets an epoch when it deletes
// its records. Without the note, a target that has entries which an unclean election dropped would pass its check once
// the log starts just after its index. A loss of records ends the term, so the note is written before the log grows
// again.
const epochsNote = "epochs"

func (t *Term) noteEpochs(ctx context.Context) error {
	v, noted := t.view, decodeEpochs(t.notes[epochsNote])
	if v.epoch == 0 || v.end == 0 || len(noted) > 0 && noted[0].epoch == v.epoch {
		return nil
	}
	ranges, err := t.log.epochsBackTo(ctx, t.log.shared, v, v.start)
	if err != nil {
		return err
	}
	// Only the old note knows of the last record that retention has taken.
	if i := findEpoch(noted, v.start-1); i >= 0 && findEpoch(ranges, v.start-1) < 0 {
		ranges = append(ranges, noted[i])
	}
	t.next.setNote(epochsNote, encodeEpochs(ranges))
	return nil
}

// minBaseEpoch returns the earliest epoch that the last record before the view's start can have had.
// Its true epoch is later if there has been an election since the note.
func (l *Log) minBaseEpoch(ctx context.Context, v view) (uint64, error) {
	c, err := l.lockCatalog(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { l.catalog <- c }()
	if err := l.readCatalog(ctx, v, c, never); err != nil {
		return 0, err
	}
	if i := findEpoch(c.ranges, v.start-1); i >= 0 {
		return uint64(c.ranges[i].epoch), nil
	}
	return 0, nil
}

func encodeEpochs(ranges []epochRange) (note []byte) {
	for _, r := range ranges {
		note = binary.AppendUvarint(binary.AppendUvarint(note, uint64(r.epoch)), uint64(r.start))
	}
	return note
}

func decodeEpochs(note []byte) (ranges []epochRange) {
	for numbers := bytes.NewReader(note); ; {
		epoch, _ := binary.ReadUvarint(numbers) // if this fails, so does the next
		start, err := binary.ReadUvarint(numbers)
		if err != nil {
			return ranges
		}
		ranges = append(ranges, epochRange{int32(epoch), int64(start)})
	}
}
