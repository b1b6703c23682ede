package span_test

import (
	"slices"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func TestABuilderSharesItsSourceOnlyIfItHasAllOfIt(t *testing.T) {
	put := func(value string) span.Mutation { return span.Put("t", nil, []byte(value)) }
	source := spantest.Of(0, []span.Mutation{put("a")}, []span.Mutation{put("b"), put("c")}, []span.Mutation{put("d")})
	var builder span.Builder
	for _, wanted := range [][]string{{"a", "b", "c", "d"}, {"b", "c", "d"}, {"a", "b", "d"}, {"a", "d"}, {"a", "b", "c"}} {
		for e := range source.Entries() {
			for m := range e.Mutations() {
				if slices.Contains(wanted, string(m.Value())) {
					builder.Add(e, m)
				}
			}
		}
		built := builder.SpanOf(source, source.From().Under(7), source.To().Under(7))
		check.Equal(t, spantest.Values(built), wanted)
		check.Equal(t, built.To(), source.To().Under(7))
		check.Equal(t, &built.Bytes()[0] == &source.Bytes()[0], len(wanted) == 4)
	}
}
