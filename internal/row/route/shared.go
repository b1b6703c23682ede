package route

import (
	"slices"
	"sync"

	"github.com/logplayer/logplayer/span"
)

const (
	// A reader gets its parts from readers that are up to this many spans ahead of it.
	maxAhead = 16
	// maxSharedBytes bounds the parts that wait for all readers together.
	maxSharedBytes = 16 << 20
)

// Shared lets readers that go through the same spans of a log at about the same time walk each
// span once: the first to get there makes the parts of those behind it too. The zero Shared is ready.
//
// Without it, eight shards take a quarter longer to recover together, in the benchmark `together`.
type Shared struct {
	mu      sync.Mutex
	readers []*reader
	bytes   int
}

type reader struct {
	selector span.Selector
	at       uint64  // the index after which it reads next
	parts    []*part // made for it by others
}

// A part is what a reader's selector takes of the span between two positions of the whole log.
type part struct {
	from, to span.Position
	span     span.Span
	done     chan struct{} // closed when the reader that makes it has finished; that reader never blocks
	made     bool
	dropped  bool
}

// Filter is like the function Filter, for a reader that starts after an index. It must call leave
// when it is done.
func (s *Shared) Filter(selectors []span.Selector, after uint64) (filter func(span.Span) span.Span, leave func()) {
	if len(selectors) != 1 || selectors[0].Fingerprint() == 0 {
		return Filter(selectors), func() {}
	}
	r := &reader{selector: selectors[0], at: after}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers = append(s.readers, r)
	return func(whole span.Span) span.Span { return s.filter(r, whole) }, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drop(r, func(*part) bool { return true })
		s.readers = slices.DeleteFunc(s.readers, func(other *reader) bool { return other == r })
	}
}

func (s *Shared) filter(r *reader, whole span.Span) span.Span {
	if own, made := s.take(r, whole); made {
		return own
	}
	selectors, parts := s.claim(r, whole)
	spans := split(whole, selectors)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, p := range parts {
		if size := spans[i+1].Size(); !p.dropped && s.bytes+size <= maxSharedBytes {
			p.span, p.made = spans[i+1], true
			s.bytes += size
		}
		close(p.done)
	}
	return spans[0]
}

func (p *part) of(whole span.Span) bool { return p.from == whole.From() && p.to == whole.To() }

// take moves a reader past a span, and returns its part if another has made that.
func (s *Shared) take(r *reader, whole span.Span) (own span.Span, made bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.at = whole.To().Index()
	if i := slices.IndexFunc(r.parts, func(p *part) bool { return p.of(whole) }); i >= 0 {
		p := r.parts[i]
		s.mu.Unlock()
		<-p.done
		s.mu.Lock()
		own, made = p.span, p.made
	}
	s.drop(r, func(p *part) bool { return p.from.Index() < r.at })
	return own, made
}

// claim adds an empty part for the span to each reader that is close behind r. It returns those parts, and the
// selectors to split the span by, with r's first.
func (s *Shared) claim(r *reader, whole span.Span) (selectors []span.Selector, parts []*part) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from, to := whole.From().Index(), whole.To().Index()
	same := func(p *part) bool { return p.of(whole) }
	selectors = []span.Selector{r.selector}
	for _, other := range s.readers {
		near := other.at <= from && from-other.at < maxAhead*(to-from)
		// A part may be as large as the whole, since selectors can overlap.
		room := s.bytes+len(selectors)*len(whole.Bytes()) <= maxSharedBytes
		if near && room && len(other.parts) < maxAhead && !slices.ContainsFunc(other.parts, same) {
			p := &part{from: whole.From(), to: whole.To(), done: make(chan struct{})}
			other.parts = append(other.parts, p)
			selectors = append(selectors, other.selector)
			parts = append(parts, p)
		}
	}
	return selectors, parts
}

// drop removes a reader's useless parts. It must be called with mu held.
func (s *Shared) drop(r *reader, useless func(*part) bool) {
	r.parts = slices.DeleteFunc(r.parts, func(p *part) bool {
		p.dropped = useless(p)
		if p.dropped {
			s.bytes -= p.span.Size()
		}
		return p.dropped
	})
}

// split returns what each selector takes of a span of the whole log.
func split(whole span.Span, selectors []span.Selector) []span.Span {
	splitter := NewSplitter(selectors)
	splitter.Split(whole)
	spans := make([]span.Span, len(selectors))
	for i, selector := range selectors {
		fingerprint := selector.Fingerprint()
		spans[i] = splitter.Take(i, whole, whole.From().Under(fingerprint), whole.To().Under(fingerprint))
	}
	return spans
}
