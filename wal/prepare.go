package wal

import "github.com/logplayer/logplayer/internal/storage/disk"

// A sync that does not grow the file is quicker, since the file system has nothing of its own to
// commit. So small groups go over zeros that were written ahead of them. Large ones need not: they
// would gain little, and the disk would write everything twice.
const (
	smallGroup = 64 << 10
	maxAhead   = 8 << 20
	// piece is how much an append may find itself waiting for.
	piece = 64 << 10
	// Zeros go a page at a time. A larger write can leave one large block in the page cache, all
	// of which each later sync would write again.
	page = disk.Page
)

var zeros [page]byte

// Prepare writes zeros past the log's end, for twice the small groups that came since the last
// call. It gives way to appends. Call it about once a second.
func (l *Log) Prepare() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.await(func() bool { return !l.writing })
	w, segment := &l.writer, l.active()
	size := min(w.offset+min(2*w.small, maxAhead), w.start+l.segmentBytes)
	w.small = 0
	for l.failure == nil && l.active() == segment && w.size < size {
		l.write(func() error { return w.grow(min(piece, l.segmentBytes)) })
		if l.next.size > 0 && l.failure == nil {
			l.advance()
		}
		l.await(func() bool { return !l.writing })
	}
	return l.failure
}

func (w *writer) grow(by int64) error {
	for end := w.size + by; w.size < end; {
		n, err := w.file.WriteAt(zeros[:min(page-w.size%page, by)], w.size)
		w.size += int64(n)
		if err != nil {
			return err
		}
	}
	return w.file.Sync()
}
