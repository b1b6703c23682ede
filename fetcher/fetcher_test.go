package fetcher

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func selector(i, n uint32, tables ...string) span.Selector {
	return check.Must(span.NewSelector(tables, i, n))
}

func randomMutation(random *rand.Rand) span.Mutation {
	table, key := []string{"a", "ab", "b", "c"}[random.IntN(4)], fmt.Append(nil, random.IntN(50))
	return []span.Mutation{
		span.Put(table, key, key), span.Put(table, key, key), span.Put(table, nil, key), span.Truncate(table),
		span.Delete(table, key).InPartition(random.Uint64()), span.Add(table, key, 1).InAllPartitions(),
	}[random.IntN(6)]
}

func describe(s span.Span, takes span.Selector) (mutations []string) {
	for e := range s.Entries() {
		for m := range e.Mutations() {
			if takes.Takes(e, m) {
				mutations = append(mutations, fmt.Sprintf("%d.%d %v %s %q %q", e.Index(), m.Ordinal(), m.Op(), m.Table(), m.Key(), m.Value()))
			}
		}
	}
	return mutations
}

func TestEachTargetGetsWhatItsSelectorTakesInTouchingSpans(t *testing.T) {
	selectors := []span.Selector{{}, selector(0, 2), selector(1, 2), selector(1, 2), selector(2, 3, "a*"), selector(0, 0, "b", "c"), selector(0, 0, "none")}
	got, want := make([][]string, len(selectors)), make([][]string, len(selectors))
	at := make([]span.Position, len(selectors))
	f, random := New(Options{Start: spantest.At(5)}), rand.New(rand.NewPCG(1, 1))
	for i, s := range selectors {
		_, at[i] = f.Add(s, func(s span.Span) {
			check.Equal(t, s.From(), at[i])
			at[i], got[i] = s.To(), append(got[i], describe(s, span.Selector{})...)
		})
	}
	for range 300 {
		transactions := make([][]span.Mutation, 1+random.IntN(3))
		for i := range transactions {
			for range random.IntN(4) {
				transactions[i] = append(transactions[i], randomMutation(random))
			}
		}
		s := spantest.Of(f.Index(), transactions...)
		f.dispatch(s)
		for i := range selectors {
			want[i] = append(want[i], describe(s, selectors[i])...)
		}
	}
	check.Equal(t, got, want)

	idle := len(selectors) - 1
	check.Equal(t, at[idle].Index(), 5)
	f.Mark(idle)
	check.Equal(t, at[idle].Index(), f.Index())
}

func TestDispatchAllocatesOncePerTargetTouched(t *testing.T) {
	pushes := 0
	f := New(Options{})
	for i := range uint32(1000) {
		f.Add(selector(i, 1000), func(span.Span) { pushes++ })
	}
	var mutations []span.Mutation
	for i := range uint64(5000) {
		mutations = append(mutations, span.Put("t", []byte("key"), []byte("value")).InPartition(i%10))
	}
	s := spantest.Of(0, mutations)
	check.Equal(t, testing.AllocsPerRun(9, func() { f.dispatch(s) }), 10)
	check.Equal(t, pushes, 100)
}
