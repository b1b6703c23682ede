package recovery

import (
	"slices"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/check"
	"github.com/logplayer/logplayer/internal/spantest"
	"github.com/logplayer/logplayer/span"
)

func TestRecoveryGivesWayOnlyToLiveTrafficThatItOutruns(t *testing.T) {
	s := spantest.Of(0, slices.Repeat([][]span.Mutation{{span.Put("t", nil, make([]byte, 10<<10))}}, 105)...)
	now := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		live   uint64
		pieces int
		rest   time.Duration
	}{
		"no traffic":    {1000, 2, 0},
		"light traffic": {1005, 5, time.Millisecond},
		"heavy traffic": {1050, 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			pieces, rest := newPacer(0, 1000).spread(s, time.Millisecond, c.live, now)
			joined, n := span.Join(pieces)
			check.Equal(t, joined, s)
			check.Equal(t, []any{n, len(pieces), rest}, []any{c.pieces, c.pieces, c.rest})
		})
	}
}
