package apply_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

func commit(t *testing.T, c *apply.Committer, spans ...span.Span) uint64 {
	pos, rejection, err := c.Commit(t.Context(), spans)
	check.OK(t, err)
	check.Equal(t, rejection, nil)
	return pos.Index()
}

func TestCommitterNeverAnswersFromMemory(t *testing.T) {
	var store memstore.Store
	c := &apply.Committer{Store: &store}
	check.Equal(t, commit(t, c, spantest.Counting(0, 5)), 5)
	store.Restore(memstore.State{})
	check.Equal(t, commit(t, c, spantest.Counting(2, 4)), 0) // stale by what it remembers, but a gap
}

func TestCommitterGoesOnAfterAnotherHasMovedTheStore(t *testing.T) {
	var store memstore.Store
	first, second := &apply.Committer{Store: &store}, &apply.Committer{Store: &store}
	commit(t, first, spantest.Counting(0, 2))
	commit(t, second, spantest.Counting(0, 4))
	check.Equal(t, commit(t, first, spantest.Counting(2, 3), spantest.Counting(3, 6), spantest.Counting(7, 8)), 6)
	check.Equal(t, store.State().Values, spantest.Count(0, 6))
	check.Equal(t, store.Commits(), 3)
}

func TestStoreThatAlwaysSaysMovedIsAnErrorAndNoLoop(t *testing.T) {
	var store memstore.Store
	store.SetHook(func(_ context.Context, s span.Span, call func() error) error {
		if s.To().IsEmpty() {
			return call()
		}
		return shard.ErrMoved
	})
	_, _, err := (&apply.Committer{Store: &store}).Commit(t.Context(), []span.Span{spantest.Counting(0, 1)})
	check.Error(t, err, "Position says that it has not")
}

func TestBisectionFindsEveryBadEntry(t *testing.T) {
	for bad := uint64(1); bad <= 17; bad++ {
		var store memstore.Store
		store.SetHook(func(_ context.Context, s span.Span, call func() error) error {
			if slices.Contains(spantest.Values(s), strconv.FormatUint(bad, 10)) {
				return shard.Reject(errors.New("bad"))
			}
			return call()
		})
		pos, rejection, err := (&apply.Committer{Store: &store}).Commit(t.Context(), []span.Span{spantest.Counting(0, 17)})
		check.OK(t, err)
		check.Equal(t, rejection, &connector.Rejection{Index: bad, Reason: "bad"})
		check.Equal(t, pos.Index(), bad-1)
		check.Equal(t, store.State().Values, spantest.Count(0, bad-1))
	}
}
