package postgres

import (
	"cmp"
	"context"
	"errors"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
)

// A settlement brings states to what a survey has found. It needs the feed's turn.
type settlement struct {
	*session
	found  map[string]foundTable
	survey connector.Survey
	newer  map[uint32]bool // the tables of which the stream may know more
}

func (p settlement) run(ctx context.Context, names []string) error {
	byOID := map[uint32]foundTable{}
	for _, now := range p.found {
		if now.catalogTable != nil {
			byOID[now.OID] = now
		}
	}
	// One rename may free the name for another.
	for again := true; again; {
		again = false
		for _, name := range names {
			renamed, err := p.rename(ctx, name, byOID)
			if err != nil {
				return err
			}
			again = again || renamed
		}
	}
	for _, name := range names {
		if err := p.settleTable(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (p settlement) rename(ctx context.Context, name string, byOID map[uint32]foundTable) (renamed bool, err error) {
	stored, exists := p.feed.Table(name)
	if !exists {
		return false, nil
	}
	found := byOID[p.stateOf(name, stored, nil).Shape.OID]
	now := found.catalogTable
	t := p.stateOf(name, stored, now)
	if now == nil || now.name() == t.name || p.newer[now.OID] || found.isBusy || t.Stale != "" || !p.canRename(t, now.name()) || t.unproved(now) != "" {
		return false, nil
	}
	if err := p.migrate(ctx, 0, t, now.name(), now.shape(), now); err != nil {
		return false, err
	}
	return true, nil
}

func (p settlement) settleTable(ctx context.Context, name string) error {
	now, result := p.found[name], p.survey[name]
	stored, exists := p.feed.Table(name)
	var t tableState
	if exists {
		t = p.stateOf(name, stored, now.catalogTable)
	}
	if exists && p.newer[t.Shape.OID] || now.catalogTable != nil && p.newer[now.OID] || now.isBusy {
		result.Unsettled = true
		p.report(name, result)
		return nil
	}
	result.Unsettled = false
	p.report(name, result)
	switch {
	case now.catalogTable == nil && exists && errors.Is(result.Problem, errEscapes):
		p.forget(t)
		if t.isFollowed() {
			p.feed.Invalidate(name, "it was renamed")
		}
		return nil
	case now.catalogTable == nil && exists:
		_, selected := p.OwnName(t.name)
		p.forget(t)
		return p.feed.Remove(ctx, name, selected || p.found[t.Parent].catalogTable != nil)
	case now.catalogTable == nil:
		return nil
	case exists && t.isFollowed():
		if err := p.catchUp(ctx, t, now); err != nil {
			return err
		}
		stored, _ = p.feed.Table(name)
	}
	if (!exists || stored.NeedsCopy || stored.Placement != now.placement) && result.Problem == nil {
		p.copy(name, t, now)
	}
	return nil
}

func (p settlement) report(name string, result connector.TableSurvey) {
	if _, ok := p.survey[name]; ok {
		p.survey[name] = result
	}
}

// forget stops the stream from taking an oid for a table's.
func (p settlement) forget(t tableState) {
	if p.names[t.Shape.OID] == t.name.String() {
		p.follow(t.Shape.OID, "")
	}
}

func (p settlement) catchUp(ctx context.Context, t tableState, now foundTable) error {
	why := "another table has taken its name"
	if now.OID == t.Shape.OID {
		why = cmp.Or(t.unproved(now.catalogTable), words.Error(now.wrongMoney(t.MoneyScale)))
	}
	if t.Placement != now.placement && p.survey[t.name.String()].Problem != nil {
		why = cmp.Or(why, "its shard_by or its filters have changed")
	}
	if why == "" {
		return p.migrate(ctx, 0, t, t.name, now.shape(), now.catalogTable)
	}
	p.feed.Invalidate(t.name.String(), why)
	p.forget(t)
	return nil
}

func (p settlement) copy(name string, old tableState, now foundTable) {
	result := p.survey[name]
	defer func() { p.survey[name] = result }()
	if !now.isPublished() || now.unfit(now.placement) != nil { // it was altered while it was being published
		result.Unsettled = true
		return
	}
	stored, _ := p.feed.Table(name)
	t := p.define(name, stored, now)
	schema, err := t.schema()
	if err == nil {
		err = p.feed.AddSchemas(schema)
	}
	if err != nil {
		result.Problem = err
		return
	}
	p.forget(old)
	p.feed.Copy(connector.Definition{Schema: schema, Detail: &t.tableDetail}, now.placement, old.Detail != nil && old.Shape.OID != now.OID)
	p.follow(now.OID, name)
}
