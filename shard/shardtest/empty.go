package shardtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

func (t *trial[S]) emptying(ctx context.Context) error {
	store, ok := shard.Store(t.store).(shard.Emptier)
	if !ok {
		return nil
	}
	at := t.at[firstLog]
	start := span.NewPosition(at.LogID(), 0, 0, at.Selector())
	if err := store.Empty(ctx, firstLog, span.Move(scratchlog.Forked(at), start)); !errors.Is(err, shard.ErrMoved) {
		return fmt.Errorf("the move does not begin at the stored position, but Empty returned %s instead of shard.ErrMoved", outcome(err))
	}
	if err := t.compare(ctx); err != nil {
		return during("a refused Empty must change nothing", err)
	}
	if err := store.Empty(ctx, firstLog, span.Move(at, start)); err != nil {
		return during("Empty", err)
	}
	t.at[firstLog], t.at[secondLog] = start, span.Position{}
	t.ledger.Emptied()
	if err := t.survives(ctx); err != nil {
		return during("Empty must remove all data and every other log's position", err)
	}
	return t.advance(ctx, t.next(scratchlog.Small(2)...))
}
