package wal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/segment"
	"github.com/logplayer/logplayer/span"
)

// ErrNotOnLog means that a position is trimmed, past the end, or from another history.
var ErrNotOnLog = errors.New("the position is not on the log")

// Trimmed returns the ErrNotOnLog of a reader whose index is before the log's base.
func Trimmed(index, base uint64) error {
	return fmt.Errorf("%w: entry %d is trimmed, and the log now starts at %d", ErrNotOnLog, index+1, base+1)
}

// spanBytes is the size at which a cursor stops adding groups to a span.
const spanBytes = 256 << 10

// A Cursor reads the log forwards. It is for one goroutine.
type Cursor struct {
	log *Log
	at  span.Position

	// While the cursor is behind the tail in memory:
	file   disk.File
	reader *segment.Reader
	next   place // where the group after the cursor starts, if that is known
}

// A place is an offset in a segment.
type place struct {
	segment uint64
	offset  int64
}

// Read returns a cursor that starts after the position. It must be closed.
func (l *Log) Read(after span.Position) *Cursor { return &Cursor{log: l, at: after.Under(0)} }

// Next returns the next span of the whole log, which ends at or before the index to. It returns
// io.EOF at that index and at the durable end. It never passes over an entry: if trimming has
// overtaken the cursor, it fails with ErrNotOnLog.
func (c *Cursor) Next(to uint64) (span.Span, error) {
	l := c.log
	l.mu.Lock()
	err := c.check()
	to = min(to, l.end())
	spans := l.tail.after(c.at.Index())
	l.mu.Unlock()
	switch {
	case err != nil:
		return span.Span{}, err
	case c.at.Index() >= to:
		return span.Span{}, io.EOF
	case spans != nil:
		c.next, err = place{}, c.Close()
	default:
		spans, err = c.readShared()
	}
	if err != nil {
		return span.Span{}, err
	}
	s, _ := span.Join(spans)
	if s.From() != c.at {
		_, s = s.Cut(c.at.Index())
	}
	if s.To().Index() > to {
		s, _ = s.Cut(to)
		c.next = place{}
	}
	c.at = s.To()
	return s, nil
}

// Close lets go of the cursor's file.
func (c *Cursor) Close() error {
	file := c.file
	c.file, c.reader = nil, nil
	if file == nil {
		return nil
	}
	return file.Close()
}

// check needs the log's mu.
func (c *Cursor) check() error {
	l, index := c.log, c.at.Index()
	if c.at.IsEmpty() {
		c.at = l.position(0)
	}
	switch {
	case l.closed:
		return ErrClosed
	case c.at.LogID() != l.id:
		return fmt.Errorf("%w: it belongs to log %x, and this is log %x", ErrNotOnLog, c.at.LogID(), l.id)
	case index < l.base():
		return Trimmed(index, l.base())
	case index > l.end():
		return fmt.Errorf("%w: index %d is past its end at %d", ErrNotOnLog, index, l.end())
	case c.at != l.position(index):
		return fmt.Errorf("%w: its entry %d is from another timeline", ErrNotOnLog, index)
	}
	return nil
}

// readFile returns touching spans, of which the first holds the entry after the cursor.
func (c *Cursor) readFile() ([]span.Span, error) {
	if err := c.seek(); err != nil {
		return nil, err
	}
	var spans []span.Span
	for last, size := c.at.Index(), 0; size < spanBytes; {
		g, err := c.reader.Next(last + 1)
		switch {
		case err != nil && len(spans) > 0:
			return spans, nil // the next call meets the error again
		case errors.Is(err, io.EOF) || err == nil && g.After > last:
			return nil, c.reader.Damage(fmt.Sprintf("entry %d is not where it should be", last+1))
		case err != nil:
			return nil, err
		}
		c.log.mu.Lock()
		err = c.check() // trimming forgets the timelines before the base
		from, to := c.log.position(g.After), c.log.position(g.Last)
		c.log.mu.Unlock()
		if err != nil {
			return nil, err
		}
		s, err := span.Decode(from, to, detach(g.Entries, g.Notes))
		if err != nil {
			return nil, c.reader.Damage(err.Error())
		}
		spans, last, size = append(spans, s), g.Last, size+len(g.Entries)+len(g.Notes)
		c.next = place{c.reader.Header.Number, g.End()}
	}
	return spans, nil
}

// seek puts the reader in the segment that holds the entry after the cursor.
func (c *Cursor) seek() error {
	l, index := c.log, c.at.Index()
	l.mu.Lock()
	if err := c.check(); err != nil {
		l.mu.Unlock()
		return err
	}
	e := *l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Last > index })]
	l.mu.Unlock()
	if c.reader == nil || c.reader.Header.Number != e.Number {
		if err := c.open(e.Sealed); err != nil {
			return err
		}
	}
	c.reader.Offset, c.reader.Limit = segment.HeaderSize, e.Size
	if c.next.segment == e.Number {
		c.reader.Offset = c.next.offset
	} else if i := sort.Search(len(e.stops), func(i int) bool { return e.stops[i].after > index }); i > 0 {
		c.reader.Offset = e.stops[i-1].offset
	}
	return nil
}

func (c *Cursor) open(e segment.Sealed) (err error) {
	if err := c.Close(); err != nil {
		return err
	}
	l, name := c.log, segment.Name(e.Number)
	c.file, err = l.folder.Open(name)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		return cmp.Or(c.check(), err) // trimming may have come between
	}
	c.reader, err = segment.NewReader(c.file, l.folder.Path(name), l.id, e.Number, e.Size)
	return err
}
