package route

import (
	"math/rand/v2"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

// Readers overtake each other, and now and then get a span with other bounds than the rest.
func TestSharingChangesNoResult(t *testing.T) {
	const readers, end = 5, 400
	var shared Shared
	var selectors [readers][]span.Selector
	var filters [readers]func(span.Span) span.Span
	var leave [readers]func()
	var at [readers]uint64
	for i := range uint32(readers) {
		selectors[i] = []span.Selector{check.Must(span.NewSelector(nil, i%3, 3))}
		filters[i], leave[i] = shared.Filter(selectors[i], 0)
	}
	random, waiting := rand.New(rand.NewPCG(1, 1)), 0
	for range end {
		i := random.IntN(readers)
		to := at[i] + 4 - at[i]%4
		if random.IntN(10) == 0 {
			to = at[i] + 1
		}
		whole := spantest.Counting(at[i], to)
		check.Equal(t, filters[i](whole), Filter(selectors[i])(whole))
		at[i], waiting = to, max(waiting, shared.bytes)
	}
	check.Equal(t, waiting > 0, true)
	for _, leave := range leave {
		leave()
	}
	check.Equal(t, shared.bytes, 0)
}

func TestOverlappingReadersDoNotMultiplyALargeSpan(t *testing.T) {
	var shared Shared
	for range 100 {
		shared.Filter([]span.Selector{check.Must(span.NewSelector([]string{"t"}, 0, 0))}, 0)
	}
	selectors, _ := shared.claim(shared.readers[0], spantest.Of(0, []span.Mutation{span.Put("t", nil, make([]byte, 7<<20))}))
	check.Equal(t, len(selectors), 3)
}
