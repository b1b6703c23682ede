package mysql

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
	"github.com/logplayer/logplayer/span"
)

func (s *session) keepSurveying(ctx context.Context, wanted <-chan struct{}) error {
	for {
		began := time.Now()
		survey, took, err := s.survey(ctx)
		if err != nil {
			return err
		}
		pause := max(surveyEvery, 20*took)
		for _, t := range survey {
			if t.Unsettled {
				pause = min(pause, 50*time.Millisecond)
			} else if t.Problem != nil || t.Missing != nil { // a right that is granted may not show in the binlog
				pause = min(pause, max(watchEvery, 20*took))
			}
		}
		select {
		case <-wanted:
			continue
		case <-s.resurvey:
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		// A burst of migrations must not keep the server busy with surveys.
		if err := retry.Sleep(ctx, time.Until(began.Add(3*took)), nil); err != nil {
			return err
		}
	}
}

// survey reads the catalog between two positions, and waits for the stream to pass the second. A table's description is
// then the one for that place in the stream, unless the stream has met a statement on it since the first.
func (s *session) survey(ctx context.Context) (result connector.Survey, took time.Duration, err error) {
	var found *catalog
	var from, to binlog.Position
	look := func() (_ connector.Survey, err error) {
		began, states := time.Now(), s.feed.TableStates()
		from, err = s.catalog.settledOrEnd(ctx)
		if err == nil {
			found, err = s.find(ctx, s.catalog, states)
		}
		if err == nil {
			to, err = s.catalog.end(ctx)
		}
		if err != nil {
			return nil, err
		}
		result = connector.Survey{}
		for name := range found.tables {
			result[name] = s.judge(found, name, states[name], s.at.Load().secrets).TableSurvey
		}
		took = time.Since(began)
		return result, nil
	}
	err = s.feed.Survey(ctx, look, func(survey connector.Survey) error {
		at := s.at.Load()
		if err := s.feed.Await(ctx, at.offset(to)); err != nil {
			return err
		}
		return s.feed.Between(ctx, func() error { return s.settle(ctx, found, at.offset(from), survey) })
	})
	return result, took, err
}

// settle brings the states up to date with a catalog that was read after an offset. It needs the turn.
func (s *session) settle(ctx context.Context, found *catalog, since connector.Offset, survey connector.Survey) error {
	defer s.tables.clear()
	maps.DeleteFunc(s.changed, func(_ sqlrow.Name, offset connector.Offset) bool { return offset < since })
	isOutdated := func(own sqlrow.Name) bool {
		_, hasChanged := s.changed[own]
		return hasChanged || s.allChanged >= since || found.described[own] != nil && found.described[own].isBusy()
	}
	for name, state := range s.feed.TableStates() {
		_, isTaken := found.tables[name]
		if isGone := found.gone[name]; (isGone || !isTaken) && !isOutdated(s.own(detailOf(state).Table)) {
			if err := s.feed.Remove(ctx, name, isGone); err != nil {
				return err
			}
		}
	}
	isWhole := true
	for _, name := range slices.Sorted(maps.Keys(found.tables)) {
		own := found.tables[name]
		state, _ := s.feed.Table(name)
		if isOutdated(own) || slices.ContainsFunc(found.causesOf(own), func(c cause) bool { return isOutdated(c.parent()) }) {
			survey[name] = connector.TableSurvey{Placement: survey[name].Placement, Unsettled: true}
			isWhole = isWhole && found.causesOf(own) == nil && detailOf(state).Causes == nil
			continue
		}
		v := s.judge(found, name, state, s.at.Load().secrets)
		if err := s.settleTable(ctx, name, state, v); errors.Is(err, connector.ErrNoRoomForSchemas) {
			v.Problem = err
		} else if err != nil {
			return err
		}
		v.Unsettled = false
		survey[name] = v.TableSurvey
	}
	if isWhole {
		s.history.setGraph(found.graph(), s.at.Load().next())
	}
	return nil
}

func (s *session) settleTable(ctx context.Context, name string, state connector.TableState, v verdict) error {
	if v.ChangedRows != "" {
		s.invalidate(name, v.ChangedRows)
	}
	definition := connector.Definition{Schema: v.schema, Detail: v.detail}
	if v.detail == nil || !v.Unsettled && reflect.DeepEqual(v.detail, detailOf(state)) {
		return nil
	}
	if err := s.feed.AddSchemas(v.schema); err != nil {
		return err
	}
	if v.Unsettled {
		s.feed.Copy(definition, v.Placement, false)
		return nil
	}
	return s.feed.Migrate(ctx, 0, connector.Migration{Table: name, Definition: definition})
}

// A verdict is a table's survey. One that is Unsettled needs a copy.
type verdict struct {
	connector.TableSurvey
	// detail is nil if the table cannot be copied.
	detail *tableDetail
	schema span.Schema
}

// judge compares a table's state, which may be zero, with the catalog.
func (s *Source) judge(found *catalog, name string, state connector.TableState, known secrets) (v verdict) {
	own := found.tables[name]
	v.Placement, _ = s.Selects(own)
	old, now, filter := detailOf(state), found.described[own], s.Filter(v.Placement.Filter)
	switch other, clashes := found.clashes[name]; {
	case now == nil:
		v.Problem = problem.Errorf("the database has no such table").Fix("Make it, or take it out of `tables`")
	case clashes:
		v.Problem = problem.Errorf("both %v and %v would have this name", own, other).Fix("Give one of them another with `as`")
	default:
		v.Problem = now.unfit
	}
	if v.Problem != nil {
		return v
	}
	d := &tableDetail{Table: own.Table, Shape: now.shape.after(old.Shape), Causes: found.causesOf(own), HashKey: s.HashKeyOf(filter), Filter: filter, Reviewed: old.Reviewed}
	isSameFilter := state.Detail != nil && state.Placement.Filter == v.Placement.Filter
	if !isSameFilter {
		d.Shape = d.Shape.refiltered(old.Filter, filter)
	}
	d.Matched = matchedIn(d.Shape, filter, old.Matched)
	if !isSameFilter || state.NeedsCopy && state.Stale == "" { // which an operator has asked for
		d.Reviewed = d.Shape.LastID
	}
	switch {
	case state.Detail == nil:
	case !d.Shape.equals(old.Shape):
		v.ChangedRows = "its columns or its key have changed"
	case slices.ContainsFunc(d.Causes, func(c cause) bool { return !slices.ContainsFunc(old.Causes, c.isWithin) }):
		v.ChangedRows = "it has gained a foreign key that cascades"
	}
	out, err := s.newOutlet(name, d, v.Placement)
	if state.Detail == nil || state.NeedsCopy || v.ChangedRows != "" {
		v.Problem = known.hiddenElsewhere(own.Table, filter, d.Shape)
	}
	v.Problem = cmp.Or(v.Problem, s.misnamed(found, own, d), s.escaped(own, known.guard(own.Table)), err)
	if v.Problem == nil && isSameFilter {
		v.Problem = cmp.Or(untraced(filter, old.Shape, d.Shape), known.testedElsewhere(own.Table, filter, old.Shape, d.Shape))
	}
	if v.Problem == nil {
		v.detail, v.schema, v.Warning, v.Missing = d, out.Schema, d.gained(filter), found.unseenCause(d.Causes)
		v.Unsettled = state.Detail == nil || state.NeedsCopy || v.ChangedRows != "" || !s.isAsConfigured(name, state)
	}
	return v
}

// misnamed returns why a filter's name may be a mistake. That of a pattern need match in only one table.
func (s *Source) misnamed(found *catalog, own sqlrow.Name, d *tableDetail) error {
	p, _ := s.Selects(own)
	for _, name := range s.Filter(p.Filter).Names() {
		if !slices.Contains(d.Matched, name) && (!slices.Contains(s.PatternFilter(own).Names(), name) || !found.columns[strings.ToLower(name)]) {
			return problem.Errorf("its filters name the column %q, which it has never had", name).Fix("Correct the name")
		}
	}
	return nil
}
