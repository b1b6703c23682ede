package wal

import (
	"errors"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/storage/segment"
	"github.com/logplayer/logplayer/span"
)

// ErrFull means that the entries would take the log past MaxBytes.
var ErrFull = errors.New("the log is full")

// A Ticket names the group that an append went into. Later appends get equal or higher tickets.
type Ticket uint64

// A Note is a change to the log's notes. A nil Value removes the key.
type Note struct {
	Key   string
	Value []byte
}

// A group is the appends that one sync will make durable.
type group struct {
	ticket  Ticket
	entries []pendingEntry
	notes   []byte
	size    int64 // at least that of the entries and notes once encoded
}

type pendingEntry struct {
	span.Transaction
	unixNano int64
}

// Append queues one entry for each transaction, and the notes that the function returns when
// given the index of the last. They become durable together or not at all, at the latest when
// Sync returns for the ticket. Notes alone are taken even when the log is full.
func (l *Log) Append(transactions []span.Transaction, notes func(last uint64) []Note) (Ticket, error) {
	var size int64
	for _, t := range transactions {
		size += int64(wire.MaxEntryHead + len(t.Bytes()))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.failure == nil && l.next.size >= groupBytes {
		l.advance()
	}
	if l.failure != nil {
		return 0, l.failure
	}
	if size > 0 && !l.fits(size) {
		return 0, ErrFull
	}
	now := l.opts.Env.Now().UnixNano()
	for _, t := range transactions {
		l.next.entries = append(l.next.entries, pendingEntry{t, now})
	}
	l.appended += uint64(len(transactions))
	if notes != nil {
		size -= int64(len(l.next.notes))
		for _, n := range notes(l.appended) {
			l.next.notes = segment.AppendNote(l.next.notes, n.Key, n.Value)
		}
		size += int64(len(l.next.notes))
	}
	l.next.size += size
	l.unsynced += size
	return l.next.ticket, nil
}

func (l *Log) fits(size int64) bool { return l.bytes+l.unsynced+size <= l.opts.MaxBytes }

// Sync returns once the appends up to the ticket are durable. After a write or sync has failed,
// it returns that error for every later ticket: a sync that is tried again can report success
// for pages that never reached the disk.
func (l *Log) Sync(ticket Ticket) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.durable < ticket {
		if l.failure != nil {
			return l.failure
		}
		l.advance()
	}
	return nil
}

// advance waits for the write in progress, or else writes the next group. It needs mu, and
// releases it meanwhile.
func (l *Log) advance() {
	if l.writing {
		durable := l.durable
		l.await(func() bool { return !l.writing || l.durable != durable })
		return
	}
	g := l.next
	l.next = group{ticket: g.ticket + 1}
	if g.size == 0 {
		l.durable = g.ticket
		return
	}
	from, full := l.position(l.end()), l.writer.offset-l.writer.start >= l.segmentBytes
	l.write(func() error {
		if full {
			if err := l.roll(); err != nil {
				return err
			}
		}
		return l.commit(g, from)
	})
}

// write runs f as the only writer, without mu, and stops all writing if it fails.
func (l *Log) write(f func() error) {
	l.writing = true
	l.mu.Unlock()
	err := f()
	l.mu.Lock()
	l.writing = false
	if err != nil {
		l.fail(stopped(err))
	}
	l.changed.Broadcast()
}

func stopped(cause error) error {
	return problem.Errorf("the log takes no more appends: %w", cause).Fix("Fix the disk, then restart the daemon")
}

// commit writes and syncs one group, and only then shows it.
func (l *Log) commit(g group, from span.Position) error {
	b := make([]byte, segment.GroupHeaderSize, segment.GroupHeaderSize+g.size)
	to := from
	for _, e := range g.entries {
		to = span.NewPosition(l.id, l.timeline, to.Index()+1, 0)
		b = wire.AppendEntry(b, to.Index(), l.timeline, e.unixNano, e.Bytes())
	}
	entries := b[segment.GroupHeaderSize:]
	s, err := span.Decode(from, to, detach(entries, g.notes))
	if err != nil {
		return err
	}
	b = append(b, g.notes...)
	offset := l.writer.offset
	segment.SealGroup(b, l.writer.salt, offset, from.Index(), to.Index(), len(entries))
	if err := l.writer.append(b); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsynced -= g.size
	l.written += int64(len(b))
	l.durable = g.ticket
	if len(g.entries) > 0 {
		l.tail.add(s)
		l.sawEntries(offset, to, g.entries[0].unixNano, g.entries[len(g.entries)-1].unixNano)
	}
	return l.sawGroup(int64(len(b)), g.notes)
}

// stopBytes is the distance between two places at which a reader can start.
const stopBytes = 256 << 10

// sawEntries takes note of a durable group's entries. It needs mu.
func (l *Log) sawEntries(offset int64, to span.Position, oldest, newest int64) {
	active := l.active()
	if n := len(l.timelines); n == 0 || l.timelines[n-1].ID != to.Timeline() {
		l.timelines = append(l.timelines, segment.Timeline{First: active.Last + 1, ID: to.Timeline()})
	}
	if n := len(active.stops); n == 0 || offset-active.stops[n-1].offset >= stopBytes {
		active.stops = append(active.stops, stop{active.Last, offset})
	}
	if active.Last == active.After {
		active.oldest = oldest
	}
	active.Last, active.Newest = to.Index(), newest
}

// sawGroup takes note of a durable group's size and notes. It needs mu.
func (l *Log) sawGroup(size int64, notes []byte) error {
	l.active().Size += size
	l.bytes += size
	return segment.ApplyNotes(l.notes, notes)
}
