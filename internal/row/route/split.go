package route

import "github.com/logplayer/logplayer/span"

// A Splitter sorts the mutations of spans by the selectors that take them. It is for one goroutine.
type Splitter struct {
	router  *router
	outputs []output // by selector
	touched []int
}

type output struct {
	span.Builder
	touched bool
}

// NewSplitter returns a splitter over the selectors.
func NewSplitter(selectors []span.Selector) *Splitter {
	return &Splitter{router: newRouter(selectors), outputs: make([]output, len(selectors))}
}

// OnUntaken sets a function that is called at least once for each table that no selector takes.
func (sp *Splitter) OnUntaken(report func(table string)) { sp.router.onUnmatched = report }

// Split returns the indexes of the selectors that take part of a span. Take must be called for each of them before
// the next call.
func (sp *Splitter) Split(s span.Span) (touched []int) {
	sp.touched = sp.touched[:0]
	for e := range s.Entries() {
		for m := range e.Mutations() {
			for _, i := range sp.router.route(e, &m) {
				output := &sp.outputs[i]
				output.Add(e, m)
				if !output.touched {
					output.touched = true
					sp.touched = append(sp.touched, i)
				}
			}
		}
	}
	return sp.touched
}

// Take returns what a selector took of the span that was split, if anything, as a span between two positions.
func (sp *Splitter) Take(i int, split span.Span, from, to span.Position) span.Span {
	sp.outputs[i].touched = false
	return sp.outputs[i].SpanOf(split, from, to)
}
