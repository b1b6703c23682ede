package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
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
	reigns, err := l.reignsBackTo(ctx, client, v, max(int64(index)-1, v.start))
	if err != nil {
		return span.Position{}, err
	}
	return span.NewPosition(v.logID(), uint64(reigns[len(reigns)-1].epoch), index, 0), nil
}

// reignsBackTo returns the reigns from the present one to the one that has an offset.
func (l *Log) reignsBackTo(ctx context.Context, client *kgo.Client, v view, offset int64) ([]reign, error) {
	h := history{id: v.id, epoch: v.epoch, earlier: v.epoch}
	if known := l.history.Load(); known != nil && known.id == v.id && known.epoch == v.epoch {
		h = *known
	}
	for {
		if i := reignOf(h.reigns, offset); i >= 0 {
			return slices.Clip(h.reigns[:i+1]), nil
		}
		r := reign{epoch: h.earlier}
		if r.epoch > 0 {
			var err error
			h.earlier, r.start, err = v.before(ctx, client, r.epoch)
			if err != nil {
				return nil, err
			}
			if len(h.reigns) > 0 && r.start >= h.reigns[len(h.reigns)-1].start { // the broker has forgotten all before
				return nil, errTrimmedMeanwhile
			}
		}
		h.reigns = append(slices.Clip(h.reigns), r)
		l.history.Store(new(h))
	}
}

// reignOf returns the index of the reign that has an offset, or -1.
func reignOf(latestFirst []reign, offset int64) int {
	return slices.IndexFunc(latestFirst, func(r reign) bool { return r.start <= offset })
}

// epochsNote has the reigns as of the latest term's start. Kafka forgets an epoch with its records. A
// target that is past an unclean election would then pass its check, if the log came to start just
// after its index. A term ends when records are lost, so the note is there before the log grows again.
const epochsNote = "epochs"

func (t *Term) noteEpochs(ctx context.Context) error {
	v, noted := t.view, decodeReigns(t.notes[epochsNote])
	if v.epoch == 0 || v.end == 0 || len(noted) > 0 && noted[0].epoch == v.epoch {
		return nil
	}
	reigns, err := t.log.reignsBackTo(ctx, t.log.shared, v, v.start)
	if err != nil {
		return err
	}
	// Only the old note knows of the last record that retention has taken.
	if i := reignOf(noted, v.start-1); i >= 0 && reignOf(reigns, v.start-1) < 0 {
		reigns = append(reigns, noted[i])
	}
	t.next.setNote(epochsNote, encodeReigns(reigns))
	return nil
}

// minBaseEpoch returns the earliest epoch that the last record before the view's start can have had.
// Its true epoch is later if there has been an election since the note.
func (l *Log) minBaseEpoch(ctx context.Context, v view) (uint64, error) {
	c, err := l.takeCatalog(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { l.catalog <- c }()
	if err := l.readCatalog(ctx, v, c, never); err != nil {
		return 0, err
	}
	if i := reignOf(c.reigns, v.start-1); i >= 0 {
		return uint64(c.reigns[i].epoch), nil
	}
	return 0, nil
}

func encodeReigns(reigns []reign) (note []byte) {
	for _, r := range reigns {
		note = binary.AppendUvarint(binary.AppendUvarint(note, uint64(r.epoch)), uint64(r.start))
	}
	return note
}

func decodeReigns(note []byte) (reigns []reign) {
	for numbers := bytes.NewReader(note); ; {
		epoch, _ := binary.ReadUvarint(numbers) // if this fails, so does the next
		start, err := binary.ReadUvarint(numbers)
		if err != nil {
			return reigns
		}
		reigns = append(reigns, reign{int32(epoch), int64(start)})
	}
}
