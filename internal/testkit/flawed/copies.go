package flawed

import "github.com/logplayer/logplayer/span"

// WithoutCopies returns a span as a store sees it that does not notice which puts and deletes belong to a copy.
func WithoutCopies(s span.Span) span.Span {
	var b span.Builder
	for e := range s.Entries() {
		for m := range e.Mutations() {
			b.Add(e, m.InCopy(span.NoCopy))
		}
	}
	return b.Span(s.From(), s.To()).WithSchemas(s.Schemas())
}
