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
	// A read that takes more than a fifth of this for each MiB has waited, and not computed.
	maxRestPerMiB = 8 * time.Millisecond
	// Live traffic counts as present for this long after its last entry.
	liveFor = 100 * time.Millisecond
	// A recovery rests only while it is this many times as fast as the log grows.
	minGain = 4
)

// A pacer makes one recovery give way to live traffic.
type pacer struct {
	live          func() (end, delivered uint64)
	from, endFrom uint64 // where recovery and the log's end were at the start
	delivered     uint64
	deliveredAt   time.Time
}

func newPacer(from uint64, live func() (end, delivered uint64)) *pacer {
	p := &pacer{live: live, from: from}
	p.endFrom, p.delivered = live()
	return p
}

// spread returns the pieces in which to send a span that took so long to read, and how long to
// rest after each.
func (p *pacer) spread(s span.Span, took time.Duration, now time.Time) (pieces []span.Span, rest time.Duration) {
	end, delivered := p.live()
	if delivered != p.delivered {
		p.delivered, p.deliveredAt = delivered, now
	}
	if now.Sub(p.deliveredAt) > liveFor || minGain*(end-p.endFrom) > s.To().Index()-p.from {
		return []span.Span{s}, 0
	}
	rest = min(restFactor*took, max(maxRestPerMiB*time.Duration(len(s.Bytes()))>>20, time.Millisecond))
	for n := uint64(len(s.Bytes()) / pieceBytes); n > 1; n-- {
		from := s.From().Index()
		if head, tail := s.Cut(from + (s.To().Index()-from)/n); len(head.Bytes()) > 0 {
			pieces, s = append(pieces, head), tail
		}
	}
	pieces = append(pieces, s)
	return pieces, rest / time.Duration(len(pieces))
}
