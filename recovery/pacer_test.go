package recovery

import (
	"slices"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func TestRecoveryGivesWayOnlyToLiveTrafficThatItOutruns(t *testing.T) {
	s := spantest.Of(0, slices.Repeat([][]span.Mutation{{span.Put("t", nil, make([]byte, 10<<10))}}, 105)...)
	now := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		end, delivered uint64
		pieces         int
		pause          time.Duration
	}{
		"no traffic":             {1000, 7, 1, 0},
		"none for a live target": {1005, 7, 1, 0},
		"light traffic":          {1005, 1005, 4, 1250 * time.Microsecond},
		"heavy traffic":          {1050, 1050, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			end, delivered := uint64(1000), uint64(7) // live targets have had nothing for long
			p := newPacer(0, func() (uint64, uint64) { return end, delivered })
			end, delivered = c.end, c.delivered
			pieces, pause := p.spread(s, time.Millisecond, now)
			joined, n := span.Join(pieces)
			check.Equal(t, joined, s)
			check.Equal(t, []any{n, len(pieces), pause}, []any{c.pieces, c.pieces, c.pause})
		})
	}
}
