package shardcheck

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
)

const raceRounds = 40

func (c *checker) race(ctx context.Context, p *player) error {
	return c.withPlayer(ctx, c.log, func(rival *player) error {
		// Taking turns first shows a position kept for each stream, whatever the timing.
		for _, turn := range [][2]*player{{p, rival}, {rival, p}} {
			won, late := c.next(2), c.next(1)
			if err := c.deliver(ctx, turn[0], won); err != nil {
				return err
			}
			if err := c.refuse(ctx, turn[1], "another player has delivered", late); err != nil {
				return err
			}
		}
		competing := make([][2]scratchlog.Batch, raceRounds)
		for round := range competing {
			competing[round] = [2]scratchlog.Batch{c.next(2), c.next(2)}
			var group errgroup.Group
			for i, racer := range []*player{p, rival} {
				b := competing[round][i]
				group.Go(func() error { return racer.expect(ctx, b, "came from two players at once", b.To()) })
			}
			if err := group.Wait(); err != nil {
				return err
			}
			c.at = competing[round][0].To()
		}
		return c.compare(ctx, competing...)
	})
}
