package wal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/segment"
	"github.com/logplayer/logplayer/span"
)

// BackUp hands a function the files of a log that is as this one durably is now: their sizes by
// name, and a way to copy each, which fails at any damage. However long the function takes, it
// holds up neither appends nor trimming, but what is trimmed meanwhile keeps its room on disk.
func (l *Log) BackUp(to func(base, end span.Position, sizes map[string]int64, copyFile func(name string, w io.Writer) error) error) error {
	f, err := l.freeze()
	for errors.Is(err, errOvertaken) {
		f, err = l.freeze()
	}
	if err != nil {
		return err
	}
	defer f.close()
	sizes := map[string]int64{segment.HeadName: int64(len(f.head.Bytes()))}
	for name, s := range f.segments {
		sizes[name] = s.Size
	}
	return to(f.base, f.end, sizes, f.copyFile)
}

// A frozen log is the log at one moment. Its segments are open, so they outlast their names, and
// no byte within their sizes is ever written again.
type frozen struct {
	base, end span.Position
	head      segment.Head
	segments  map[string]frozenSegment
}

type frozenSegment struct {
	segment.Sealed
	path string
	file disk.File
}

var errOvertaken = errors.New("a segment was trimmed before it could be opened")

func (l *Log) freeze() (*frozen, error) {
	l.mu.Lock()
	f := &frozen{
		base: l.position(l.base()), end: l.position(l.end()), segments: map[string]frozenSegment{},
		head: segment.Head{LogID: l.id, First: l.segments[0].Number, Last: l.active().Number, Durable: l.active().Size},
	}
	var extents []segment.Sealed
	for _, e := range l.segments {
		extents = append(extents, e.Sealed)
	}
	closed := l.closed
	l.mu.Unlock()
	if closed {
		return nil, ErrClosed
	}
	for _, e := range extents {
		name := segment.Name(e.Number)
		file, err := l.folder.Open(name)
		if err != nil {
			f.close()
			return nil, l.whyUnopened(e.Number, err)
		}
		f.segments[name] = frozenSegment{e, l.folder.Path(name), file}
	}
	return f, nil
}

func (l *Log) whyUnopened(number uint64, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case number < l.segments[0].Number:
		return errOvertaken
	case errors.Is(err, fs.ErrNotExist):
		return l.missing(segment.Name(number))
	}
	return err
}

func (f *frozen) close() {
	for _, s := range f.segments {
		_ = s.file.Close() // it was only read
	}
}

func (f *frozen) copyFile(name string, w io.Writer) error {
	if name == segment.HeadName {
		_, err := w.Write(f.head.Bytes())
		return err
	}
	s, ok := f.segments[name]
	if !ok {
		return fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return s.copy(f.head.LogID, w)
}

// copy writes the very bytes that have passed their checksums, which a second read might not give.
func (s frozenSegment) copy(logID uint64, w io.Writer) error {
	r, err := segment.NewReader(s.file, s.path, logID, s.Number, s.Size)
	if err != nil {
		return err
	}
	if _, err := w.Write(r.Header.Bytes()); err != nil {
		return err
	}
	b := make([]byte, segment.GroupHeaderSize)
	for {
		g, err := r.Next(0)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		b = append(append(b[:segment.GroupHeaderSize], g.Entries...), g.Notes...)
		segment.SealGroup(b, r.Header.Salt, g.Offset, g.After, g.Last, len(g.Entries))
		if _, err := w.Write(b); err != nil {
			return err
		}
	}
}
