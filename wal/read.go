package wal

import (
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/logplayer/logplayer/internal/disk"
	"github.com/logplayer/logplayer/internal/segment"
	"github.com/logplayer/logplayer/span"
)

// ErrNotOnLog means that a position is trimmed, past the end, or from another history.
var ErrNotOnLog = errors.New("the position is not on the log")

// spanBytes is the size at which a cursor stops adding groups to a span.
const spanBytes = 256 << 10

// A Cursor reads the log forwards. It is for one goroutine.
type Cursor struct {
	log *Log
	at  span.Position

	// While the cursor is behind the tail in memory:
	file   disk.File
	reader *segment.Reader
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
		err = c.Close()
	default:
		spans, err = c.readFile()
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
		err = c.Close() // the reader is past what was returned
	}
	c.at = s.To()
	return s, err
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
		return fmt.Errorf("%w: entry %d is trimmed, and the log now starts at %d", ErrNotOnLog, index+1, l.base()+1)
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
		s, err := span.Decode(from, to, g.Entries)
		if err != nil {
			return nil, c.reader.Damage(err.Error())
		}
		spans, last, size = append(spans, s), g.Last, size+len(g.Entries)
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
	if c.reader != nil && c.reader.Header.Number == e.Number {
		c.reader.Limit = e.Size
		return nil
	}
	if err := c.Close(); err != nil {
		return err
	}
	name := segment.Name(e.Number)
	file, err := l.folder.Open(name)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		if trimmed := c.check(); trimmed != nil {
			return trimmed
		}
		return err
	}
	c.file = file
	if c.reader, err = segment.NewReader(file, l.folder.Path(name), l.id, e.Number, e.Size); err != nil {
		return err
	}
	if i := sort.Search(len(e.stops), func(i int) bool { return e.stops[i].after > index }); i > 0 {
		c.reader.Offset = e.stops[i-1].offset
	}
	return nil
}

// The tail is the newest groups, kept so that a reader at the log's end touches no file.
type tail struct {
	spans []span.Span // touching
	bytes int
}

// tailOverhead stands for what a span costs beside its entries.
const tailOverhead = 256

func (t *tail) add(s span.Span) {
	t.spans = append(t.spans, s)
	t.bytes += len(s.Bytes()) + tailOverhead
	for t.bytes > tailBytes && len(t.spans) > 1 {
		t.bytes -= len(t.spans[0].Bytes()) + tailOverhead
		t.spans[0] = span.Span{}
		t.spans = t.spans[1:]
	}
}

// after returns spans from the one that holds the entry after the index, or nil if none does.
func (t *tail) after(index uint64) (spans []span.Span) {
	if len(t.spans) == 0 || index < t.spans[0].From().Index() {
		return nil
	}
	first := sort.Search(len(t.spans), func(i int) bool { return t.spans[i].To().Index() > index })
	size := 0
	for _, s := range t.spans[first:] {
		if size += len(s.Bytes()); size > spanBytes && spans != nil {
			break
		}
		spans = append(spans, s)
	}
	return spans
}
