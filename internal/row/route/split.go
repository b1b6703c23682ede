package route

import "github.com/logplayer/logplayer/span"

// A Splitter sorts the mutations of spans by the selectors that take them. It is for one goroutine.
type Splitter struct {
	router  *router
	shares  []share // by selector
	touched []int
}

type share struct {
	span.Builder
	touched bool
}

// NewSplitter returns a splitter over the selectors.
func NewSplitter(selectors []span.Selector) *Splitter {
	return &Splitter{router: newRouter(selectors), shares: make([]share, len(selectors))}
}

// OnUntaken has the splitter tell of each table that none of the selectors takes, at least once.
func (sp *Splitter) OnUntaken(tell func(table string)) { sp.router.untaken = tell }

// Split returns the places in the list of the selectors that take some of a span. Each must be
// given to Take before the next call.
func (sp *Splitter) Split(s span.Span) (touched []int) {
	sp.touched = sp.touched[:0]
	for e := range s.Entries() {
		for m := range e.Mutations() {
			for _, i := range sp.router.route(e, &m) {
				share := &sp.shares[i]
				share.Add(e, m)
				if !share.touched {
					share.touched, sp.touched = true, append(sp.touched, i)
				}
			}
		}
	}
	return sp.touched
}

// Take returns what a selector took, if anything, as a span between two positions.
func (sp *Splitter) Take(i int, from, to span.Position) span.Span {
	sp.shares[i].touched = false
	return sp.shares[i].Span(from, to)
}
