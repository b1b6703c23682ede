// Package wal is the embedded log: segment files of checksummed groups, with group commit,
// timelines and retention.
//
// Beside its entries the log keeps notes, a small map that changes in the same atomic write as
// they do and outlasts trimming. The layer above keeps its producers and holds there.
//
// The log starts no goroutine and reads no timer. Whoever calls [Log.Sync] first writes for
// everyone who is waiting. Nothing past the durable end is ever shown.
package wal

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sort"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/segment"
	"github.com/logplayer/logplayer/span"
)

// Options configure a Log. Only Dir is required.
type Options struct {
	// Dir is the folder of the log. It is made if it is missing.
	Dir string
	// Retain is the age past which Trim deletes entries. The default is a week.
	Retain time.Duration
	// MaxBytes is the size past which Append refuses entries. The default is 10 GiB.
	MaxBytes int64
	// Logger is told when a torn tail is cut. The default is slog's.
	Logger *slog.Logger
	// Env is for this module's tests.
	Env disk.Env
}

const (
	maxSegmentBytes = 64 << 20
	// groupBytes is how much may wait for a sync before Append waits too.
	groupBytes = 1 << 20
	// tailBytes is how much of the log's end readers take from memory.
	tailBytes = 8 << 20
	// Cursors that are no further apart than this share their reads of the files.
	cacheBytes  = 16 << 20
	cacheChunks = 256
)

// ErrClosed is returned by a log that has been closed.
var ErrClosed = errors.New("the log is closed")

// A Log is an open log. Its methods may be called from any goroutine.
type Log struct {
	opts         Options
	folder       disk.Folder
	segmentBytes int64
	id           uint64
	timeline     uint64 // of every entry that this run appends

	head headFile

	// writer belongs to whoever has set writing.
	writer writer

	mu      sync.Mutex
	changed notify.Cond
	writing bool
	failure error // once set, nothing more is written
	closed  bool

	// What is durable. The last of the segments is the one being written.
	segments  []*extent
	bytes     int64 // the sum of their sizes
	written   int64
	timelines []segment.Timeline
	notes     map[string][]byte
	tail      tail
	cache     cache
	durable   Ticket
	// cachedUntil is the value of written up to which groups go through the page cache, for a reader that is behind.
	cachedUntil int64

	// What is not: the group that takes appends, and totals that include one being written.
	next     group
	appended span.Position
	unsynced int64
}

// An extent is what is known of one segment.
type extent struct {
	segment.Sealed
	oldest int64  // the time of its first entry; known for the last segment
	stops  []stop // places to start reading; known for segments that this run has seen
}

// A stop is the offset of a group, and the last index before that group.
type stop struct {
	after  uint64
	offset int64
}

// Open locks the folder and opens the log in it, or makes one. It reads only the last segment.
// It cuts off a write that a crash tore, and refuses any other damage, naming file and offset.
func Open(opts Options) (*Log, error) {
	opts.Retain = cmp.Or(opts.Retain, 7*24*time.Hour)
	opts.MaxBytes = cmp.Or(opts.MaxBytes, limit.DefaultLog)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Env = opts.Env.WithDefaults()
	l := &Log{opts: opts, folder: opts.Env.Folder, segmentBytes: min(maxSegmentBytes, opts.MaxBytes/8)}
	if l.folder == nil {
		err := disk.Make(opts.Dir)
		if err == nil {
			l.folder, err = disk.Lock(opts.Dir)
		}
		if err != nil {
			return nil, err
		}
	}
	l.timeline = l.drawID()
	l.next, l.cache.loading = group{ticket: 1}, map[uint64]bool{}
	if err := l.load(); err != nil {
		return nil, errors.Join(err, l.closeFiles())
	}
	return l, nil
}

func (l *Log) drawID() uint64 { return max(l.opts.Env.Random(), 1) }

// Info is the log's extent at one moment.
type Info struct {
	// Base is the last trimmed entry, or index 0. End is the last durable entry, or the base.
	Base, End span.Position
	// Bytes is the size of the segments.
	Bytes int64
	// Written is how much this run has added to them.
	Written int64
	// Wanted is an index that Trim will soon want to be held past, or 0.
	Wanted uint64
	// Failure is the failed write or sync that stopped appends, if any.
	Failure error
}

// Info returns the log's extent.
func (l *Log) Info() Info {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Info{
		Base:    l.position(l.base()),
		End:     l.position(l.end()),
		Bytes:   l.bytes,
		Written: l.written,
		Wanted:  l.wanted(),
		Failure: l.failure,
	}
}

// At returns the position of an index, if it lies from the base to the end.
func (l *Log) At(index uint64) (span.Position, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if index < l.base() || index > l.end() {
		return span.Position{}, false
	}
	return l.position(index), true
}

// Note returns the durable value of a note, or nil. It must not be changed.
func (l *Log) Note(key string) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.notes[key]
}

// Notes returns all durable notes. The values must not be changed.
func (l *Log) Notes() map[string][]byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.notes)
}

// Await returns once the durable end is past the index.
func (l *Log) Await(ctx context.Context, index uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.changed.Wait(ctx, &l.mu, func() bool { return l.end() > index || l.closed })
	if err == nil && l.closed {
		return ErrClosed
	}
	return err
}

// Close syncs what was appended, marks it all as durable and unlocks the folder.
func (l *Log) Close() error {
	l.mu.Lock()
	ticket, failed := l.next.ticket, l.failure != nil
	l.mu.Unlock()
	var err error
	if !failed {
		err = l.Sync(ticket)
	}

	l.mu.Lock()
	l.await(func() bool { return !l.writing })
	if l.closed {
		l.mu.Unlock()
		return ErrClosed
	}
	failed, l.closed = l.failure != nil, true
	l.fail(ErrClosed)
	l.mu.Unlock()
	if !failed {
		err = errors.Join(l.writer.finish(), l.writeHead(0))
	}
	return errors.Join(err, l.closeFiles())
}

func (l *Log) closeFiles() error {
	var errs []error
	for _, f := range []disk.File{l.writer.file, l.head.file} {
		if f != nil {
			errs = append(errs, f.Close())
		}
	}
	return errors.Join(append(errs, l.folder.Close())...)
}

// The methods below need mu.

func (l *Log) active() *extent { return l.segments[len(l.segments)-1] }
func (l *Log) base() uint64    { return l.segments[0].After }
func (l *Log) end() uint64     { return l.active().Last }

func (l *Log) position(index uint64) span.Position {
	var timeline uint64
	if i := l.timelinesUpTo(index); i > 0 {
		timeline = l.timelines[i-1].ID
	}
	return span.NewPosition(l.id, timeline, index, 0)
}

// timelinesUpTo counts the timelines that start at or before the index.
func (l *Log) timelinesUpTo(index uint64) int {
	return sort.Search(len(l.timelines), func(i int) bool { return l.timelines[i].First > index })
}

// await has no context, because all that it waits for is the disk, which cannot be called off.
func (l *Log) await(ready func() bool) {
	_ = l.changed.Wait(context.Background(), &l.mu, ready)
}

func (l *Log) fail(err error) {
	if l.failure == nil {
		l.failure = err
	}
	l.changed.Broadcast()
}
