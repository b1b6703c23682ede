package targetqueue

import (
	"sync/atomic"

	"github.com/logplayer/logplayer/span"
)

// spanOverhead stands for what a span costs beside its entries, so that markers are bounded too.
const spanOverhead = 128

func sizeOf(s span.Span) int { return s.Size() + spanOverhead }

// A list is spans in the log's order, perhaps with gaps between them, and a count of their bytes.
type list struct {
	spans []span.Span
	bytes int
	used  *atomic.Int64 // counts these bytes among those of other lists
}

func (l *list) count(bytes int) {
	if bytes != 0 {
		l.bytes += bytes
		l.used.Add(int64(bytes))
	}
}

func (l *list) add(s span.Span) {
	l.spans = append(l.spans, s)
	l.count(sizeOf(s))
}

func (l *list) replaceFirst(s span.Span) {
	l.count(sizeOf(s) - sizeOf(l.spans[0]))
	l.spans[0] = s
}

func (l *list) drop(n int) {
	bytes := 0
	for _, s := range l.spans[:n] {
		bytes += sizeOf(s)
	}
	l.count(-bytes)
	clear(l.spans[:n])
	if n == len(l.spans) {
		l.spans = l.spans[:0] // a list that keeps up never allocates
	} else {
		l.spans = l.spans[n:]
	}
}

// take removes the first span, chained with those that touch it as far as they fit in size.
func (l *list) take(size int) span.Span {
	n := 1
	for size -= sizeOf(l.spans[0]); n < len(l.spans) && sizeOf(l.spans[n]) <= size; n++ {
		size -= sizeOf(l.spans[n])
	}
	s, n := span.Chain(l.spans[:n])
	l.drop(n)
	return s
}
