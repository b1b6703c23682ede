package control

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/deliver/opstate"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/secure"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	maxReason = 1000
	// actTimeout keeps a hung store from holding up every other action.
	actTimeout = time.Minute
)

func checkRequest(r *pb.ActRequest) error {
	switch _, known := pb.Action_name[int32(r.GetAction())]; {
	case !known || r.GetAction() == pb.Action_ACTION_UNSPECIFIED || r.GetAction() == pb.Action_ACTION_CUT_OVER:
		return fmt.Errorf("action %d is not known to this version of LogPlayer", r.GetAction())
	case len(r.GetReason()) > maxReason:
		return fmt.Errorf("the reason has %d bytes, over the limit of %d", len(r.GetReason()), maxReason)
	case r.GetAction() == pb.Action_ACTION_SKIP && (r.Index == nil || r.GetConfirmed() && strings.TrimSpace(r.GetReason()) == ""):
		return errors.New("a skip needs an index and a reason")
	}
	return limit.CheckName("target or producer", r.GetName())
}

// An action is one operator's request that is being carried out. Its methods run with actionMu held.
type action struct {
	*Controller
	*pb.ActRequest
	caller string
}

func (ctl *Controller) act(ctx context.Context, request *pb.ActRequest) (*pb.ActResponse, error) {
	ctl.actionMu.Lock()
	defer ctl.actionMu.Unlock()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // whoever asked has given up
	}
	a := action{ctl, request, secure.CallerOf(ctx).Name}
	switch request.GetAction() {
	case pb.Action_ACTION_PAUSE:
		return a.pause(ctx)
	case pb.Action_ACTION_RESUME:
		return a.resume(ctx)
	case pb.Action_ACTION_FORGET:
		return a.forget(ctx)
	case pb.Action_ACTION_FORGET_PRODUCER:
		return a.forgetProducer()
	case pb.Action_ACTION_RECOPY:
		return a.recopy()
	case pb.Action_ACTION_DROP_SOURCE:
		return a.dropSource(ctx)
	}
	return a.move(ctx)
}

func actResponse(done bool, format string, args ...any) *pb.ActResponse {
	return &pb.ActResponse{Description: fmt.Sprintf(format, args...), Done: done}
}

func (a action) operatorFlags() opstate.Flags { return a.operator.Flags(a.GetName()) }

// targetStatus returns the status of the request's target, or the zero Status if there is no such target.
func (a action) targetStatus() player.Status {
	statuses, _ := a.player.Status() // if the log is unreachable, each target's error says so
	for _, s := range statuses {
		if s.Name == a.GetName() {
			return s
		}
	}
	return player.Status{}
}

// record fills in an audit record from the request, and stores it together with the change of the target's flags.
func (a action) record(r *pb.AuditRecord, set, unset opstate.Flags) error {
	r.Action, r.Name, r.Reason, r.Caller, r.Tables = a.GetAction(), a.GetName(), a.GetReason(), a.caller, a.GetTables()
	err := a.operator.Record(r, set, unset)
	if err == nil {
		a.logger.Info("operator action", "action", words.Action(r.GetAction()), "name", r.GetName(),
			"caller", r.GetCaller(), "reason", r.GetReason(), "record", r.GetNumber())
	}
	return err
}

// changeFlags sets and clears a target's flags with an audit record, and applies them to the player.
func (a action) changeFlags(ctx context.Context, set, unset opstate.Flags) error {
	if err := a.record(&pb.AuditRecord{Outcome: pb.Outcome_OUTCOME_DONE}, set, unset); err != nil {
		return err
	}
	return a.updateTargets(ctx)
}

func (a action) updateTargets(ctx context.Context) error {
	if err := a.updatePlayer(ctx, a.Setup()); err != nil {
		return fmt.Errorf("it is on record, but takes effect only at the next reload or restart: %w", err)
	}
	return nil
}

func (a action) pause(ctx context.Context) (*pb.ActResponse, error) {
	t, err := a.player.Target(a.GetName())
	switch {
	case err != nil:
		return nil, err
	case t.Paused:
		return actResponse(true, "target %s is paused already", t.Name), nil
	}
	return actResponse(true, "target %s is paused, through restarts too. To go on: logplayer target resume %s", t.Name, words.Arg(t.Name)),
		a.changeFlags(ctx, opstate.Paused, 0)
}

func (a action) resume(ctx context.Context) (*pb.ActResponse, error) {
	t, err := a.player.Target(a.GetName())
	switch {
	case err != nil:
		return nil, err
	case a.operatorFlags()&^opstate.Seeding == 0:
		return actResponse(true, "target %s is neither paused nor forgotten", t.Name), a.updateTargets(ctx)
	case a.operatorFlags()&opstate.Forgotten != 0:
		return actResponse(true, "target %s is resumed, and has its hold again", t.Name), a.changeFlags(ctx, 0, opstate.Paused|opstate.Forgotten|opstate.CutOver)
	}
	return actResponse(true, "target %s is resumed", t.Name), a.changeFlags(ctx, 0, opstate.Paused|opstate.Forgotten)
}

func (a action) forget(ctx context.Context) (*pb.ActResponse, error) {
	name, consequence := a.GetName(), "Whoever used it loses the entries that it has not read"
	t, err := a.player.Target(name)
	isTarget := err == nil
	if t.Reseeding && !t.Paused {
		return nil, problem.Errorf("its reseed needs the hold").Fix("To stop that first: logplayer target pause %s", words.Arg(name))
	}
	if isTarget {
		consequence = "The target halts if its stored position is trimmed away, even if none of those were for it. " +
			"To give it a hold again: logplayer target resume " + words.Arg(name)
	}
	effect := "the log may trim the entries that it kept"
	switch _, expires := a.log.(backend.Expirer); {
	case a.keeper != nil:
		index, held := a.keeper.Holds()[name]
		if !held {
			return nil, problem.Errorf("the log has no hold named %q", name).Fix("To list them: logplayer status")
		}
		effect = fmt.Sprintf("the log may trim the entries after %d", index)
	case expires:
		return nil, errors.New("this log has no holds: its retention alone decides")
	case !t.Hold:
		return nil, problem.Errorf("no target of this player has a hold named %q", name).Fix("Ask the daemon that keeps the log")
	}
	response := actResponse(a.GetConfirmed(), "without the hold %s, %s. %s", name, effect, consequence)
	switch {
	case !a.GetConfirmed():
		return response, nil
	case isTarget:
		return response, a.changeFlags(ctx, opstate.Forgotten, 0)
	}
	return response, a.audited(^opstate.Flags(0), func() error {
		if err := a.forgetProgress(name); err != nil {
			return err
		}
		return a.log.SetHolds(ctx, []txlog.Hold{{Name: name, Release: true}})
	})
}

func (a action) forgetProducer() (*pb.ActResponse, error) {
	name, w := a.GetName(), a.log.CurrentWriter()
	if w == nil {
		return nil, needsWriter{errors.New("producers belong to the log's writer")}
	}
	sourceName, isSource := strings.CutPrefix(name, writer.SourcePrefix)
	_, notConfigured := a.Setup().source(sourceName)
	response := actResponse(a.GetConfirmed(),
		"without its number and checkpoint, producer %s starts over, and may append again what it has appended", name)
	for _, p := range w.Producers() {
		switch {
		case p.Name != name:
		case isSource && notConfigured == nil && !p.Lost:
			return nil, fmt.Errorf("producer %q is a source in the config", name)
		case p.Connected:
			return nil, problem.Errorf("producer %q is connected", name).Fix("Stop it first")
		case !a.GetConfirmed():
			return response, nil
		default:
			return response, a.audited(0, func() error { return w.ForgetProducer(name) })
		}
	}
	return nil, problem.Errorf("the log knows no producer named %q", name).Fix("To list them: logplayer status")
}

// audited makes a change to the log. It stores the audit record first, so that no change lacks one, and the outcome
// afterwards.
func (a action) audited(unset opstate.Flags, do func() error) error {
	var record pb.AuditRecord
	if err := a.record(&record, 0, unset); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return a.operator.Settle(record.GetNumber(), pb.Outcome_OUTCOME_DONE)
}
