package span_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func TestJudge(t *testing.T) {
	at := spantest.At
	for _, c := range []struct {
		name    string
		span    span.Span
		pos     span.Position
		verdict span.Verdict
		rest    []string
	}{
		{"other log", spantest.Counting(2, 5), span.NewPosition(9, 1, 2, 0), span.Foreign, nil},
		{"other log comes before stale", spantest.Counting(2, 5), span.NewPosition(9, 1, 7, 0), span.Foreign, nil},
		{"other selector", spantest.Counting(2, 5), at(2).Under(9), span.Foreign, nil},
		{"at the end", spantest.Counting(2, 5), at(5), span.Stale, nil},
		{"past the end", spantest.Counting(2, 5), at(6), span.Stale, nil},
		{"before the start", spantest.Counting(2, 5), at(1), span.Gap, nil},
		{"empty, before the start", spantest.Counting(2, 5), span.Position{}, span.Gap, nil},
		{"empty, at the start", spantest.Counting(0, 2), span.Position{}, span.Fits, []string{"1", "2"}},
		{"at the start", spantest.Counting(2, 5), at(2), span.Fits, []string{"3", "4", "5"}},
		{"inside", spantest.Counting(2, 5), at(4), span.Fits, []string{"5"}},
		{"at the start, other timeline", spantest.Counting(2, 5), span.NewPosition(1, 9, 2, 0), span.Foreign, nil},
		{"inside, other timeline", spantest.Counting(2, 5), span.NewPosition(1, 9, 4, 0), span.Foreign, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			rest, verdict := span.Judge(c.span, c.pos)
			check.Equal(t, verdict, c.verdict)
			check.Equal(t, spantest.Values(rest), c.rest)
			if verdict == span.Fits {
				check.Equal(t, rest.From(), c.pos)
				check.Equal(t, rest.To(), c.span.To())
			}
		})
	}
}

// A history is the timeline of each entry of one copy of a log.
type history []uint64

func (h history) at(index int) span.Position {
	if index == 0 {
		return span.NewPosition(1, 0, 0, 0)
	}
	return span.NewPosition(1, h[index-1], uint64(index), 0)
}

// read leaves out every third entry, as a selector would.
func (h history) read(after, to int) span.Span {
	var entries []byte
	for index := after + 1; index <= to; index++ {
		if index%3 != 0 {
			t := check.Must(span.NewTransaction(span.Put("t", nil, fmt.Append(nil, index, "@", h[index-1]))))
			entries = wire.AppendEntry(entries, uint64(index), h[index-1], 0, t.Bytes())
		}
	}
	return check.Must(span.Decode(h.at(after), h.at(to), entries))
}

// Spans come in any order from copies of a log that were restored and went separate ways, and
// are cut and joined at random. A store that obeys the judge holds exactly one copy's history.
func TestAStoreThatObeysTheJudgeHoldsOneHistory(t *testing.T) {
	verdicts := map[span.Verdict]int{}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		copies := []history{slices.Repeat(history{1}, 20)}
		for timeline := uint64(2); timeline <= 4; timeline++ {
			kept := copies[random.IntN(len(copies))][:random.IntN(20)]
			copies = append(copies, slices.Concat(kept, slices.Repeat(history{timeline}, 20-len(kept))))
		}
		draw := func() span.Span {
			after := random.IntN(20)
			return copies[random.IntN(len(copies))].read(after, min(after+1+random.IntN(5), 20))
		}
		var store memstore.State
		for range 200 {
			s, _ := span.Join([]span.Span{draw(), draw(), draw()})
			if head, tail := s.Cut(random.Uint64N(20)); random.IntN(2) == 0 {
				s = []span.Span{head, tail}[random.IntN(2)]
			}
			rest, verdict := span.Judge(s, store.Position)
			verdicts[verdict]++
			if verdict != span.Fits {
				continue
			}
			store.Position, store.Values = rest.To(), append(store.Values, spantest.Values(rest)...)
			index := int(store.Position.Index())
			source := copies[slices.IndexFunc(copies, func(h history) bool { return h.at(index) == store.Position })]
			check.Equal(t, store.Values, spantest.Values(source.read(0, index)))
		}
	}
	check.Equal(t, len(verdicts), 4)
}

func TestCutAndJoinUndoEachOther(t *testing.T) {
	whole := history{1, 1, 1, 2, 2, 2, 3, 3, 3}.read(1, 9)
	for index := range uint64(11) {
		head, tail := whole.Cut(index)
		joined, n := span.Join([]span.Span{head, tail})
		check.Equal(t, n, 2)
		check.Equal(t, joined, whole)
		_, n = span.Join([]span.Span{tail, head})
		check.Equal(t, n, 1)
	}
}
