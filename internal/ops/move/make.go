package move

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// An Audit stores the audit record of a move.
type Audit interface {
	// Begin stores a record, and gives it a number.
	Begin(*pb.AuditRecord) error
	Settle(number uint64, outcome pb.Outcome) error
}

// Make carries out the move. It sends the move only once, because a store that had returned to the move's start would
// otherwise be moved twice. This daemon's player must not be feeding the target.
func (p *Plan) Make(ctx context.Context, audit Audit) error {
	if err := p.protectEntries(ctx); err != nil {
		return err
	}
	// The record comes first, so that no move lacks one.
	record := &pb.AuditRecord{From: rpc.FromPosition(p.from), To: rpc.FromPosition(p.to)}
	if p.Action == pb.Action_ACTION_SKIP {
		record.Rejection = strings.ToValidUTF8(p.Target.Rejection.Reason, "\uFFFD")
		record.Skipped = new(pb.Span)
		if err := proto.Unmarshal(p.skipped.Bytes(), record.Skipped); err != nil {
			return err
		}
		record.Skipped.From, record.Skipped.To = rpc.FromPosition(p.skipped.From()), record.GetTo()
	}
	if err := audit.Begin(record); err != nil {
		return err
	}
	send := p.Conn.Move
	if p.Action == pb.Action_ACTION_RESEED {
		send = p.Conn.Empty
	}
	switch err := send(ctx, p.logName, span.Move(p.from, p.to)); {
	case errors.Is(err, connector.ErrMoved):
		return errors.Join(problem.Errorf("its store left index %d meanwhile, so nothing was changed", p.from.Index()).
			Fix("If another player feeds it, pause it there first"), audit.Settle(record.GetNumber(), pb.Outcome_OUTCOME_REFUSED))
	case err != nil:
		return problem.Errorf("its store gave no clear answer, so it may or may not have moved: %w", err).
			Fix("To see where it is: logplayer status")
	}
	if err := audit.Settle(record.GetNumber(), pb.Outcome_OUTCOME_DONE); err != nil {
		return fmt.Errorf("it was moved, but audit record %d does not say so: %w", record.GetNumber(), err)
	}
	if p.Target.Hold && p.Target.Paused { // otherwise the player does this
		return p.Log.SetHolds(ctx, []txlog.Hold{{Name: p.Target.Name, At: p.to}})
	}
	return nil
}

// protectEntries makes sure that the log keeps the entries after the move's end, before the move loses anything. It
// sets the hold back to the log's base, which is safe whether or not the store then moves.
func (p *Plan) protectEntries(ctx context.Context) error {
	if p.Target.Hold && (!p.onLog || p.to.Index() < p.from.Index()) {
		if err := p.Log.SetHolds(ctx, []txlog.Hold{{Name: p.Target.Name, At: p.base}}); err != nil {
			return fmt.Errorf("cannot move its hold: %w", err)
		}
	}
	log, err := p.Log.Describe(ctx, p.to.Index())
	if err == nil && log.At != p.to.Under(0) {
		err = fmt.Errorf("the log was trimmed or replaced meanwhile, and now starts at %d", log.Base.Index()+1)
	}
	return err
}
