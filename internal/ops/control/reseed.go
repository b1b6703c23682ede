package control

import (
	"cmp"
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/opstate"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/ops/move"
	"github.com/logplayer/logplayer/internal/ops/seed"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// reseedFromSource only marks the target for a reseed. A seeder does the work, which outlasts the call and starts over
// after any failure.
func (a action) reseedFromSource(ctx context.Context, t player.Target, s *source.Runner) (*pb.ActResponse, error) {
	conn, err := t.Store.Connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	others, err := a.otherLogs(ctx, conn)
	if err := cmp.Or(s.CanSnapshot(t.Selector), err, move.CanEmpty(ctx, conn, a.log)); err != nil {
		return nil, fmt.Errorf("cannot reseed target %s: %w", t.Name, err)
	}
	response := actResponse(a.GetConfirmed(), "target %s loses all its data, and is rebuilt from a snapshot of source %s. "+
		"What outbox messages and other producers gave it does not come back. To follow that: logplayer status", t.Name, s.Name)
	if len(others) > 0 {
		response = actResponse(a.GetConfirmed(),
			"target %s loses all rows in the tables of source %s, whoever wrote them, and gets a snapshot of those. "+
				"Its other tables stay, since the log %s feeds it too, but miss what this log has for them until then. To follow that: logplayer status",
			t.Name, s.Name, words.List(others))
	}
	if a.isAtLeastOnce(t.Name) {
		response = actResponse(a.GetConfirmed(), "target %s is sent a truncate and all rows for each table of source %s, from a snapshot. "+
			"It misses what else the log has for it until then. To follow that: logplayer status", t.Name, s.Name)
	}
	if t.Paused {
		response.Description += ". It starts once the target is resumed"
	}
	if !a.GetConfirmed() {
		return response, nil
	}
	return response, a.changeFlags(ctx, opstate.Seeding, 0)
}

func (ctl *Controller) otherLogs(ctx context.Context, conn connector.Conn) ([]string, error) {
	log, err := ctl.log.Describe(ctx, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot read the log: %w", err)
	}
	return seed.OtherLogs(ctx, conn, log.Name)
}
