package wal

import (
	"slices"
	"sort"

	"github.com/logplayer/logplayer/span"
)

// detach copies a group's entries unless they are most of their buffer. Queues count only the
// entries of a span, so it must not keep much else alive, such as a large checkpoint.
func detach(entries, notes []byte) []byte {
	if len(entries) < spanBytes/2 || len(notes) > len(entries)/8 {
		return slices.Clone(entries)
	}
	return entries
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
	t.bytes += s.Size() + tailOverhead
	for t.bytes > tailBytes && len(t.spans) > 1 {
		t.bytes -= t.spans[0].Size() + tailOverhead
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
		size += s.Size()
		if size > spanBytes && spans != nil {
			break
		}
		spans = append(spans, s)
	}
	return spans
}

// A cache is what cursors last read from files. Targets that recover together, as after an outage
// of the daemon's network, then cost one pass over the log instead of one each.
type cache struct {
	chunks  []chunk // oldest first
	bytes   int
	loading map[uint64]bool // the indexes after which a cursor is reading now
}

type chunk struct {
	span.Span
	next place
}

func (c *cache) add(ch chunk) {
	c.chunks = append(c.chunks, ch)
	for c.bytes += len(ch.Bytes()) + tailOverhead; c.bytes > cacheBytes || len(c.chunks) > cacheChunks; {
		c.bytes -= len(c.chunks[0].Bytes()) + tailOverhead
		c.chunks = slices.Delete(c.chunks, 0, 1)
	}
}

// readShared is readFile, unless another cursor has just read the same or is doing so.
func (c *Cursor) readShared() ([]span.Span, error) {
	l, index := c.log, c.at.Index()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cachedUntil = l.written + cachedAfterRead
	l.await(func() bool { return !l.cache.loading[index] })
	for _, ch := range slices.Backward(l.cache.chunks) {
		if ch.From().Index() <= index && index < ch.To().Index() {
			c.next = ch.next
			return []span.Span{ch.Span}, nil
		}
	}
	l.cache.loading[index] = true
	l.mu.Unlock()
	spans, err := c.readFile()
	s, _ := span.Join(spans)
	l.mu.Lock()
	delete(l.cache.loading, index)
	l.changed.Broadcast()
	if err != nil {
		return nil, err
	}
	l.cache.add(chunk{s, c.next})
	return []span.Span{s}, nil
}
