package wal

import (
	"bufio"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/segment"
)

// A writer appends groups to the last segment.
type writer struct {
	file   disk.File
	salt   uint32
	start  int64 // where the summary ends
	offset int64 // where the last group ends; everything before is durable
	size   int64 // of the file; it holds zeros from offset on
	small  int64 // bytes of small groups since the last Prepare

	buffer   *bufio.Writer
	uncached disk.UncachedWriter
}

// Readers at the log's end take groups from memory, so the page cache would keep them for nobody. That costs a fifth or
// more of the daemon's time in a flood, and pushes out the pages of a database on the same machine. So a group of
// uncachedGroup or more goes past the cache, unless a reader has needed the files within the last cachedAfterRead bytes.
const (
	uncachedGroup   = 256 << 10
	cachedAfterRead = 64 << 20
)

// gatherBytes is how much of small parts goes into one write. Most of a larger part is written from where it is.
const gatherBytes = 32 << 10

// begin goes on in another segment, after its summary.
func (w *writer) begin(file disk.File, salt uint32, start int64) {
	w.file, w.salt, w.start, w.offset, w.size, w.small = file, salt, start, start, start, 0
}

// append writes and syncs the parts of one group, and returns their size.
func (w *writer) append(parts [][]byte, mayBeRead bool) (size int64, err error) {
	for _, part := range parts {
		size += int64(len(part))
	}
	if size < uncachedGroup || mayBeRead {
		err = w.writeCached(parts)
	} else {
		err = w.uncached.Write(w.file, parts, w.offset)
	}
	if err != nil {
		return 0, err
	}
	if err := w.file.Sync(); err != nil {
		return 0, err
	}
	w.offset += size
	w.size = max(w.size, w.offset)
	if size < smallGroup {
		w.small += size
	}
	return size, nil
}

func (w *writer) writeCached(parts [][]byte) error {
	if w.buffer == nil {
		w.buffer = bufio.NewWriterSize(nil, gatherBytes)
	}
	w.buffer.Reset(io.NewOffsetWriter(w.file, w.offset))
	for _, part := range parts {
		_, _ = w.buffer.Write(part) // Flush returns its error
	}
	return w.buffer.Flush()
}

// finish cuts the file after its last group.
func (w *writer) finish() error {
	if w.size == w.offset {
		return nil
	}
	if err := w.file.Truncate(w.offset); err != nil {
		return err
	}
	w.size = w.offset
	return w.file.Sync()
}

// roll seals the last segment and starts the next. Its caller is the only writer.
func (l *Log) roll() error {
	if err := l.writer.finish(); err != nil {
		return err
	}
	l.mu.Lock()
	summary := segment.Summary{After: l.end(), Timelines: slices.Clone(l.timelines), Notes: maps.Clone(l.notes)}
	for _, e := range l.segments {
		summary.Sealed = append(summary.Sealed, e.Sealed)
	}
	header := segment.Header{LogID: l.id, Number: l.active().Number + 1, Salt: uint32(l.opts.Env.Random())}
	l.mu.Unlock()

	name, content := segment.Name(header.Number), segment.Start(header, summary)
	if err := disk.WriteAtomic(l.folder, name, content); err != nil {
		return err
	}
	file, err := l.folder.Open(name)
	if err != nil {
		return err
	}
	sealed := l.writer.file
	l.writer.begin(file, header.Salt, int64(len(content)))
	if err := sealed.Close(); err != nil {
		return err
	}
	l.mu.Lock()
	l.sawSegment(header.Number, summary.After, l.writer.start)
	l.mu.Unlock()
	return l.writeHead(0)
}

// sawSegment takes note of a new last segment. It needs mu.
func (l *Log) sawSegment(number, after uint64, size int64) {
	l.segments = append(l.segments, &extent{Sealed: segment.Sealed{Number: number, After: after, Last: after, Size: size}})
	l.bytes += size
}

// The headFile has a lock of its own, so that writing it does not hold up appends.
type headFile struct {
	mu      sync.Mutex // taken before Log.mu
	file    disk.File
	written segment.Head
	failure error
}

// Mark records how far the log is durable. From then on, damage up to there is refused as
// corruption instead of being cut as a torn write. Call it about once a second.
func (l *Log) Mark() error {
	if err := l.Info().Failure; err != nil {
		return err
	}
	return l.stopOn(l.writeHead(0))
}

// writeHead brings the head file up to date. It gives up the segments before first.
func (l *Log) writeHead(first uint64) error {
	h := &l.head
	h.mu.Lock()
	defer h.mu.Unlock()
	l.mu.Lock()
	head := segment.Head{LogID: l.id, First: max(first, h.written.First), Last: l.active().Number, Durable: l.active().Size}
	l.mu.Unlock()
	if h.failure == nil && head != h.written {
		h.written, h.failure = head, disk.Write(h.file, head.Bytes(), 0)
	}
	return h.failure
}

// stopOn stops all writing if err is not nil.
func (l *Log) stopOn(err error) error {
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fail(stopped(err))
	return l.failure
}
