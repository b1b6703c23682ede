package recovery

import (
	"time"

	"github.com/logplayer/logplayer/span"
)

const (
	// Sending and committing a piece holds up a live span for well under a millisecond.
	pieceBytes = 256 << 10
	// A recovery pauses this many times as long as it has read, which lets the span be sent and
	// committed before the next is read.
	pauseFactor = 5
	// This caps the pause, since a read that took longer was waiting for the disk and used no processor.
	maxPausePerMiB = 8 * time.Millisecond
	// Live traffic counts as present for this long after its last entry.
	liveFor = 100 * time.Millisecond
	// A recovery pauses only while it is this many times as fast as the log grows.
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

// spread cuts a span into pieces, and returns how long to pause after each, given how long its read took.
func (p *pacer) spread(s span.Span, took time.Duration, now time.Time) (pieces []span.Span, pause time.Duration) {
	end, delivered := p.live()
	if delivered != p.delivered {
		p.delivered, p.deliveredAt = delivered, now
	}
	if now.Sub(p.deliveredAt) > liveFor || minGain*(end-p.endFrom) > s.To().Index()-p.from {
		return []span.Span{s}, 0
	}
	pause = min(pauseFactor*took, max(maxPausePerMiB*time.Duration(s.Size())>>20, time.Millisecond))
	for n := uint64(s.Size() / pieceBytes); n > 1; n-- {
		from := s.From().Index()
		if head, tail := s.Cut(from + (s.To().Index()-from)/n); len(head.Bytes()) > 0 {
			pieces, s = append(pieces, head), tail
		}
	}
	pieces = append(pieces, s)
	return pieces, pause / time.Duration(len(pieces))
}
