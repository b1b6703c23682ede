package span

// A Verdict is what a span means to a store at some position.
type Verdict uint8

const (
	// Fits means that the span goes on from the position: apply it.
	Fits Verdict = iota + 1
	// Stale means that the store has all of the span: drop it.
	Stale
	// Gap means that the store lacks entries before the span.
	Gap
	// Foreign means that the span belongs to another log, history or selector: refuse it.
	Foreign
)

// String returns "fits", "stale", "gap" or "foreign".
func (v Verdict) String() string {
	return [...]string{Fits: "fits", Stale: "stale", Gap: "gap", Foreign: "foreign"}[v]
}

// Judge decides what the span means to a store at pos. If it fits, rest is the part that the
// store lacks, and rest.From() == pos.
func Judge(s Span, pos Position) (rest Span, v Verdict) {
	switch {
	case !pos.IsEmpty() && (pos.log != s.to.log || pos.selector != s.to.selector):
		return Span{}, Foreign
	case s.to.index <= pos.index:
		return Span{}, Stale
	case s.from.index > pos.index:
		return Span{}, Gap
	case s.from.index == pos.index && s.from.timeline == pos.timeline:
		s.from = pos
		return s, Fits
	case s.from.index < pos.index && pos.timeline == s.to.timeline:
		// One run of the log wrote both pos and s.to, so pos is on the span's history.
		_, rest = s.Cut(pos.index)
		rest.from = pos
		return rest, Fits
	default:
		return Span{}, Foreign
	}
}
