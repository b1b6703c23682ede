package control

import (
	"context"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/deliver/opstate"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/ops/move"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// planTimeout is how long a store has to report its position.
const planTimeout = 10 * time.Second

// move carries out a skip, a seek or a reseed.
func (a action) move(ctx context.Context) (*pb.ActResponse, error) {
	t, err := a.player.Target(a.GetName())
	if err != nil {
		return nil, err
	}
	if err := a.checkFeeds(ctx, t.Name); err != nil {
		return nil, err
	}
	if a.GetAction() == pb.Action_ACTION_RESEED && !a.GetFromLog() {
		if s, err := a.Setup().sourceOf(t.Selector); err != nil {
			return nil, fmt.Errorf("cannot reseed target %s from a source: %w", t.Name, err)
		} else if s != nil {
			return a.reseedFromSource(ctx, t, s)
		}
	}
	plan, err := a.tryMove(ctx, t)
	if err != nil {
		return nil, fmt.Errorf("cannot %s target %s: %w", words.Action(a.GetAction()), t.Name, err)
	}
	response := actResponse(a.GetConfirmed() || !plan.Needed(), "target %s %s", t.Name, plan.Effect)
	if t.Paused {
		response.Description += ". It stays paused"
	}
	return response, nil
}

func (a action) tryMove(ctx context.Context, t player.Target) (*move.Plan, error) {
	conn, err := t.Store.Connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	status := a.targetStatus()
	newPlan := func() (*move.Plan, error) {
		ctx, cancel := context.WithTimeout(ctx, planTimeout)
		defer cancel()
		return move.NewPlan(ctx, move.Request{Action: a.GetAction(), Index: a.Index, Target: status, Log: a.log, Conn: conn})
	}
	// A request that cannot work, or is not confirmed, disturbs nothing.
	plan, err := newPlan()
	if err != nil || !a.GetConfirmed() || !plan.Needed() {
		return plan, err
	}
	if err := plan.CheckReplayable(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, actTimeout)
	defer cancel()
	if t.Reseeding { // this takes the place of a reseed from the source
		if err := a.changeFlags(ctx, 0, opstate.Seeding); err != nil {
			return nil, err
		}
	}
	return plan, a.player.Interrupt(ctx, t.Name, func(player.Target) error {
		fresh, err := newPlan()
		if err != nil {
			return err
		}
		*plan = *fresh
		if !plan.Needed() {
			return nil
		}
		return plan.Make(ctx, moveAudit{a.operator, a})
	})
}

type moveAudit struct {
	*opstate.State
	action action
}

func (m moveAudit) Begin(r *pb.AuditRecord) error { return m.action.record(r, 0, 0) }
