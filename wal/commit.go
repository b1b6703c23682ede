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
	entries []span.Span // one for each append
	sum     segment.EntrySum
	// oldest and newest are the times of its entries.
	oldest, newest int64
	notes          []byte
	size           int64 // at least that of the entries and notes once encoded
}

// Append queues one entry for each transaction, and the notes that the function returns when
// given the index of the last. They become durable together or not at all, at the latest when
// Sync returns for the ticket. Notes alone are taken even when the log is full.
//
// The entries are encoded here, while an earlier group may be syncing, and the transactions are not kept.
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
	if g := &l.next; len(transactions) > 0 {
		g.newest = l.opts.Env.Now().UnixNano()
		if g.entries == nil {
			g.oldest = g.newest
		}
		s := span.New(l.appended, l.timeline, g.newest, transactions)
		g.sum.Add(s.Bytes()) // while they are in the processor's cache
		g.entries, l.appended = append(g.entries, s), s.To()
	}
	if notes != nil {
		size -= int64(len(l.next.notes))
		for _, n := range notes(l.appended.Index()) {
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
	mayBeRead := l.written < l.cachedUntil
	l.write(func() error {
		if full {
			if err := l.roll(); err != nil {
				return err
			}
		}
		return l.commit(g, from, mayBeRead)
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
func (l *Log) commit(g group, from span.Position, mayBeRead bool) error {
	to, parts := from, make([][]byte, 1, len(g.entries)+2)
	for _, s := range g.entries {
		to, parts = s.To(), s.AppendPieces(parts)
	}
	offset := l.writer.offset
	parts[0] = segment.GroupHeader(l.writer.salt, offset, from.Index(), to.Index(), g.sum, g.notes)
	size, err := l.writer.append(append(parts, g.notes), mayBeRead)
	if err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsynced -= g.size
	l.written += size
	l.durable = g.ticket
	for _, s := range g.entries {
		l.tail.add(s)
	}
	if len(g.entries) > 0 {
		l.sawEntries(offset, to, g.oldest, g.newest)
	}
	return l.sawGroup(size, g.notes)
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
