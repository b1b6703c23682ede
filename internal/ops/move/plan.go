// Package move plans and carries out an operator's skip, seek or reseed of a target. These are the only changes of a
// position that do not come from delivering the log, so each is previewed first and leaves an audit record.
package move

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/row/describe"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A Request is a skip, seek or reseed of one target.
type Request struct {
	Action pb.Action
	// Index is the entry to skip, or where to seek. A seek without one goes to the log's end.
	Index  *uint64
	Target player.Status
	Log    txlog.Log
	Conn   connector.Conn
}

// A Plan is a move from where the store was just found.
type Plan struct {
	Request
	logName  string
	base     span.Position
	from, to span.Position
	onLog    bool      // whether from is a position on this log
	skipped  span.Span // for a skip
	// Effect says what the move does to the target.
	Effect string
}

// Needed reports whether the move changes anything.
func (p *Plan) Needed() bool { return p.from != p.to || p.Action == pb.Action_ACTION_RESEED }

// NewPlan reads the store's position, and returns the move or why there can be none.
func NewPlan(ctx context.Context, r Request) (*Plan, error) {
	log, err := r.Log.Describe(ctx, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot read the log: %w", err)
	}
	p := &Plan{Request: r, logName: log.Name, base: log.Base}
	p.from, err = r.Conn.Position(ctx, log.Name)
	if err != nil {
		return nil, fmt.Errorf("cannot read its position: %w", err)
	}
	log, err = r.Log.Describe(ctx, p.from.Index())
	if err != nil {
		return nil, fmt.Errorf("cannot read the log: %w", err)
	}
	p.onLog = log.Check(p.from, r.Target.Selector.Fingerprint()) == nil
	switch r.Action {
	case pb.Action_ACTION_SKIP:
		err = p.skip(ctx)
	case pb.Action_ACTION_SEEK:
		err = p.seek(ctx, log)
	default:
		err = p.reseed(ctx, log)
	}
	p.to = p.to.Under(r.Target.Selector.Fingerprint())
	return p, err
}

func (p *Plan) skip(ctx context.Context) error {
	index := *p.Index
	switch rejection := p.Target.Rejection; {
	case rejection == nil:
		return fmt.Errorf("it is %s, and not halted on an entry that it rejected", p.Target.State)
	case rejection.Index != index:
		return fmt.Errorf("it is halted on entry %d, not %d", rejection.Index, index)
	case !p.onLog || p.from.Index() >= index:
		return fmt.Errorf("its store has moved to index %d meanwhile", p.from.Index())
	}
	// A move skips everything between its two ends, so check that the rejected entry is all that the store lacks.
	for s, err := range p.Log.Read(ctx, p.from, index, []span.Selector{p.Target.Selector}) {
		if err != nil {
			return fmt.Errorf("cannot read the entry: %w", err)
		}
		for e := range s.Entries() {
			if e.Index() != index {
				return fmt.Errorf("its store is at index %d, and lacks entry %d too", p.from.Index(), e.Index())
			}
		}
		p.skipped, p.to = s, s.To()
	}
	count, notable := 0, ""
	for e := range p.skipped.Entries() {
		for m := range e.Mutations() {
			count++
			if detail := describe.Detail(m); detail != "" && (notable == "" || m.Op() == span.OpAlter) {
				notable = fmt.Sprintf("%v (%s) of %s", m.Op(), detail, m.Table())
			}
		}
	}
	p.Effect = fmt.Sprintf("goes on without its %s in entry %d, which the audit record keeps", words.Count(count, "mutation"), index)
	if notable != "" {
		p.Effect += ". They include the " + notable + ", so the target may differ from the source until it is reseeded"
	}
	return nil
}

func (p *Plan) seek(ctx context.Context, log txlog.Description) error {
	p.to = log.End
	if p.Index != nil {
		at, err := p.Log.Describe(ctx, *p.Index)
		if err != nil {
			return fmt.Errorf("cannot read the log: %w", err)
		}
		p.to = at.At
		if p.to.IsEmpty() {
			return fmt.Errorf("index %d is not on the log: expected %d to %d, or latest", *p.Index, at.Base.Index(), at.End.Index())
		}
	}
	from, to := p.from.Index(), p.to.Index()
	trimmed := errors.Is(log.Check(p.from, p.Target.Selector.Fingerprint()), txlog.ErrTrimmed)
	switch {
	case !p.onLog && !trimmed:
		p.Effect = fmt.Sprintf("keeps its data, which came from another history or selector, and goes on after entry %d", to)
	case from < to:
		p.Effect = fmt.Sprintf("never gets its part of %s", words.Entries(from+1, to))
	case from > to:
		p.Effect = fmt.Sprintf("keeps its data and gets its part of %s a second time, so each add counts twice", words.Entries(to+1, from))
	default:
		p.from, p.Effect = p.to.Under(p.Target.Selector.Fingerprint()), fmt.Sprintf("is at index %d already", to)
	}
	return nil
}

func (p *Plan) reseed(ctx context.Context, log txlog.Description) error {
	if base := log.Base.Index(); base > 0 {
		return problem.Errorf("the log now starts at %d, so it cannot rebuild a whole store", base+1).
			Fix("Restore the store from a backup that has reached index %d (logplayer restore), "+
				"or go on with its data as it is: logplayer target seek %s %[1]d", base, words.Arg(p.Target.Name))
	}
	if !p.Target.Hold {
		return problem.Errorf("it has no hold, so the log could be trimmed before it is rebuilt").
			Fix("Set hold: true and reload, or: logplayer target resume %s", words.Arg(p.Target.Name))
	}
	p.to = log.Base
	p.Effect = fmt.Sprintf("loses all its data, including what other logs fed it, and is rebuilt from the log's first entry. "+
		"Its store is at index %d, and the log ends at %d",
		p.from.Index(), log.End.Index())
	if _, keepsData := connector.Ability[connector.ProgressUser](p.Conn); keepsData {
		p.Effect = "is sent the whole log again, with the ids that its events had before. Nothing is removed at its receiver"
	}
	return CanEmpty(ctx, p.Conn, p.Log)
}

// CanEmpty returns the reason why a store cannot be emptied for a reseed, or nil.
func CanEmpty(ctx context.Context, conn connector.Conn, log txlog.Log) error {
	d, err := log.Describe(ctx, 0)
	if err != nil {
		return fmt.Errorf("cannot read the log: %w", err)
	}
	can, err := conn.CanEmpty(ctx, d.Name)
	if err == nil && !can {
		return problem.Errorf("its store offers no way to empty it").
			Fix("Stop what runs the store, and start that again with an empty one: it then catches up by itself")
	}
	return err
}

// CheckReplayable reads all entries that a reseed will need, so that damage in the log is found before the store is
// emptied.
func (p *Plan) CheckReplayable(ctx context.Context) error {
	if p.Action != pb.Action_ACTION_RESEED {
		return nil
	}
	log, err := p.Log.Describe(ctx, 0)
	if err != nil {
		return err
	}
	for _, err := range p.Log.Read(ctx, p.to, log.End.Index(), []span.Selector{p.Target.Selector}) {
		if err != nil {
			return fmt.Errorf("the log could not rebuild it: %w", err)
		}
	}
	return nil
}
