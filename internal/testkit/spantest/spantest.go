// Package spantest makes spans for tests.
package spantest

import (
	"strconv"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// At returns a position in the whole of log 1, on timeline 1.
func At(index uint64) span.Position { return span.NewPosition(1, min(index, 1), index, 0) }

// Of returns the span with one entry for each transaction, after an index.
func Of(after uint64, transactions ...[]span.Mutation) span.Span {
	var entries []byte
	last := after
	for _, mutations := range transactions {
		last++
		var draft span.Draft // which, unlike a producer's transaction, takes what only a source may append
		for _, m := range mutations {
			check.Must(0, draft.Add(m))
		}
		entries = wire.AppendEntry(entries, last, 1, 0, draft.Take(0, false).Bytes())
	}
	return check.Must(span.Decode(At(after), At(last), entries))
}

// Counting returns the span in which each entry puts its own index as the value.
func Counting(after, to uint64) span.Span {
	var transactions [][]span.Mutation
	for _, value := range Count(after, to) {
		transactions = append(transactions, []span.Mutation{span.Put("t", nil, []byte(value))})
	}
	return Of(after, transactions...)
}

// Count returns the values in Counting(after, to).
func Count(after, to uint64) (values []string) {
	for index := after + 1; index <= to; index++ {
		values = append(values, strconv.FormatUint(index, 10))
	}
	return values
}

// Values returns the values of a span's mutations.
func Values(s span.Span) (values []string) {
	for e := range s.Entries() {
		for m := range e.Mutations() {
			values = append(values, string(m.Value()))
		}
	}
	return values
}
