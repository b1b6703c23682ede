package kafka

import (
	"context"

	"github.com/logplayer/logplayer/internal/log/kafka/partition"
)

// A deletion caches the index of the last entry that retention has taken from a log, or a higher one.
type deletion struct {
	id               [16]byte
	start, lastEntry int64
}

// baseFor returns the log's base, as a reader at an index sees it. Records of notes take offsets too, and a reader has
// missed nothing if only such records were deleted after its index. The base is then that index.
func (l *Log) baseFor(ctx context.Context, v view, index uint64) (uint64, error) {
	if index >= uint64(v.start) {
		return uint64(v.start), nil
	}
	known := l.deletion.Load()
	if known == nil || known.id != v.id || known.start != v.start {
		lastEntry, certain, err := l.lastDeletedEntry(ctx, v)
		if err != nil || !certain {
			return uint64(v.start), err
		}
		known = &deletion{v.id, v.start, lastEntry}
		l.deletion.Store(known)
	}
	if index < uint64(known.lastEntry) {
		return uint64(v.start), nil
	}
	return index, nil
}

// lastDeletedEntry asks the first batch that counts, or else the saved notes.
func (l *Log) lastDeletedEntry(ctx context.Context, v view) (index int64, certain bool, err error) {
	for offset := v.start; offset < v.end; {
		records, next, err := v.fetch(ctx, l.shared, offset)
		if err != nil {
			return 0, false, err
		}
		for _, r := range records {
			switch parsed, _ := partition.Parse(r); { // another program's record says nothing
			case parsed.Kind == partition.Entry && r.Offset == records[len(records)-1].Offset: // format 1, which does not say
				return v.start, true, nil
			case parsed.Kind == partition.Notes && parsed.BatchOffset < v.start:
				return v.start, true, nil
			case parsed.Kind == partition.Notes:
				return min(parsed.EntryBefore, v.start), true, nil
			}
		}
		offset = next
	}
	err = l.withCurrentCatalog(ctx, v, func(c *catalog) { index, certain = c.lastEntry, c.saved >= v.start })
	return index, certain, err
}

// minBaseEpoch returns the earliest epoch that the record of a deleted index can have had. Its true epoch is later if
// there has been an election since the last save.
func (l *Log) minBaseEpoch(ctx context.Context, v view, index uint64) (epoch uint64, err error) {
	err = l.withCurrentCatalog(ctx, v, func(c *catalog) {
		if i := c.ranges.Find(int64(index) - 1); i >= 0 {
			epoch = uint64(c.ranges[i].Number)
		}
	})
	return epoch, err
}
