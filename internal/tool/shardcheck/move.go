package shardcheck

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/span"
)

// move takes the shard to an earlier index of another log, as a seek may, and back.
func (c *checker) move(ctx context.Context, p *player) error {
	elsewhere := scratchlog.Ahead(span.Position{}, 1)
	switch err := p.conn.Move(ctx, c.log, span.Move(scratchlog.Forked(c.at), elsewhere)); {
	case err == nil:
		return errors.New("it took a move whose `from` is not its position")
	case !errors.Is(err, connector.ErrMoved):
		return broken(err)
	}
	for _, move := range []span.Span{span.Move(c.at, elsewhere), span.Move(elsewhere, c.at)} {
		if err := p.conn.Move(ctx, c.log, move); errors.Is(err, connector.ErrMoved) {
			return fmt.Errorf("it did not move from %v to %v. If `from` is the stored position, store `to`, whatever it is", move.From(), move.To())
		} else if err != nil {
			return broken(err)
		}
	}
	return nil
}
