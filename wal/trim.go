package wal

import (
	"slices"

	"github.com/logplayer/logplayer/internal/storage/segment"
)

// Trim deletes the oldest segments, as long as all their entries are at or before held, and
// they are older than Retain or room is needed for that many more bytes. Calls to Trim must not
// overlap.
func (l *Log) Trim(held uint64, room int64) error {
	l.mu.Lock()
	if l.activeIsDue(held, room) {
		l.await(func() bool { return !l.writing })
		if l.failure == nil && l.activeIsDue(held, room) {
			l.write(l.roll)
		}
	}
	count, _ := l.deletable(held, room)
	doomed, first, failure := slices.Clone(l.segments[:count]), l.segments[count].Number, l.failure
	l.mu.Unlock()
	if count == 0 || failure != nil {
		return failure
	}

	// The head goes first, so that a crash never leaves it naming a file that is gone.
	if err := l.writeHead(first); err != nil {
		return l.stopOn(err)
	}
	l.mu.Lock()
	l.segments = slices.Delete(l.segments, 0, count)
	l.timelines = slices.Delete(l.timelines, 0, max(l.timelinesUpTo(l.base())-1, 0))
	for _, e := range doomed {
		l.bytes -= e.Size
	}
	l.mu.Unlock()
	for _, e := range doomed {
		if err := l.folder.Remove(segment.Name(e.Number)); err != nil {
			return l.stopOn(err)
		}
	}
	return nil
}

// HeldBytes returns the size of the segments that Trim must keep for a hold.
func (l *Log) HeldBytes(held uint64) (bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.segments {
		if e.Last > held {
			bytes += e.Size
		}
	}
	return bytes
}

// The methods below need mu.

// deletable counts the sealed segments that Trim may delete, and the room still lacking then.
func (l *Log) deletable(held uint64, room int64) (count int, lacking int64) {
	lacking = l.bytes + l.unsynced + room - l.opts.MaxBytes
	for _, e := range l.segments[:len(l.segments)-1] {
		if e.Last > held || lacking <= 0 && !l.expired(e.Newest) {
			break
		}
		count++
		lacking -= e.Size
	}
	return count, lacking
}

// activeIsDue reports whether the last segment must be sealed so that it can be deleted: now for
// its room, or later for its age.
func (l *Log) activeIsDue(held uint64, room int64) bool {
	active := l.active()
	if active.Last == active.After {
		return false
	}
	_, lacking := l.deletable(held, room)
	return lacking > 0 && active.Last <= held || l.expired(active.oldest)
}

func (l *Log) expired(unixNano int64) bool {
	return l.opts.Env.Now().UnixNano()-unixNano > int64(l.opts.Retain)
}

// wanted returns the index up to which Trim would delete to keep half of MaxBytes free.
func (l *Log) wanted() uint64 {
	count, lacking := l.deletable(l.end(), l.opts.MaxBytes/2)
	switch {
	case lacking > 0:
		return l.end()
	case count > 0:
		return l.segments[count-1].Last
	}
	return 0
}
