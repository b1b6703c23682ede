package recovery

import (
	"time"

	"github.com/logplayer/logplayer/span"
)

const (
	// Sending and committing a piece holds up a live span for well under a millisecond.
	pieceBytes = 256 << 10
	// A recovery rests this many times as long as it has read, which lets the span be sent and
	// committed before the next is read.
	restFactor = 5
	maxRest    = 20 * time.Millisecond // a read that long has waited, and not computed
	// Live traffic counts as present for this long after its last entry.
	liveFor = 100 * time.Millisecond
	// A recovery rests only while it is this many times as fast as the log grows.
	minGain = 4
)

// A pacer makes one recovery give way to live traffic.
type pacer struct {
	from, liveFrom uint64 // where recovery and live delivery were at the start
	live           uint64
	liveAt         time.Time
}

func newPacer(from, live uint64) *pacer { return &pacer{from: from, liveFrom: live, live: live} }

// spread returns the pieces in which to send a span that took so long to read, and how long to
// rest after each.
func (p *pacer) spread(s span.Span, took time.Duration, live uint64, now time.Time) (pieces []span.Span, rest time.Duration) {
	if live != p.live {
		p.live, p.liveAt = live, now
	}
	if now.Sub(p.liveAt) > liveFor || minGain*(live-p.liveFrom) > s.To().Index()-p.from {
		return []span.Span{s}, 0
	}
	for n := uint64(len(s.Bytes()) / pieceBytes); n > 1; n-- {
		from := s.From().Index()
		if head, tail := s.Cut(from + (s.To().Index()-from)/n); len(head.Bytes()) > 0 {
			pieces, s = append(pieces, head), tail
		}
	}
	pieces = append(pieces, s)
	return pieces, min(restFactor*took, maxRest) / time.Duration(len(pieces))
}
