package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// filterProblems returns, by table, why its filters cannot be applied or would be got round. Such a table is not copied.
func (s *Source) filterProblems(found map[string]foundTable, states map[string]connector.TableState) map[string]error {
	problems, defined := s.escapes(found, states), map[string]tableState{}
	// A name of a pattern's filter need match in only one table.
	hasMatched := map[string]bool{}
	for name, now := range found {
		if now.catalogTable != nil && now.placement.Filter != 0 {
			defined[name] = s.define(name, states[name], now)
			for column := range defined[name].Matched {
				hasMatched[column] = true
			}
		}
	}
	for name, t := range defined {
		isNamed := s.IsNamed(found[name].ownName())
		pattern := s.PatternFilter(found[name].ownName())
		for _, column := range t.filter.Names() {
			_, isHere := t.Matched[column]
			isOwn := isNamed && found[name].Parents == nil && !slices.Contains(pattern.Names(), column)
			if !isHere && (isOwn || !hasMatched[column]) {
				problems[name] = problem.Errorf("its filters name the column %q, which it has never had", column).Fix("Correct the name, with its case")
			}
		}
		problems[name] = cmp.Or(problems[name], found[name].exposure, t.unfiltered())
	}
	return problems
}

// unfiltered returns why the table's filter cannot be applied to its shape.
func (t tableState) unfiltered() error {
	placing := t.Shape.numbersOf(append(slices.Clip(t.Shape.Key), t.Placement.Column)...)
	for _, a := range t.Shape.allColumns() {
		if t.treatment(a) == choose.Sent {
			continue
		}
		if slices.Contains(placing, a.Number) || t.Shape.partitionedBy(a.Number) {
			return problem.Errorf("its filters hide column %q, by which its rows are found or placed", a.Name).Fix("Send that column as it is, or leave the table out")
		}
		for _, g := range t.Shape.Columns {
			if slices.Contains(g.Inputs, a.Number) && t.treatment(g) == choose.Sent && t.filter.Only == nil {
				return problem.Errorf("its filters hide column %q, which the generated column %q may give away", a.Name, g.Name).Fix("Hide that too, or list it in `only`")
			}
		}
		for _, g := range t.Shape.Unsent {
			if t.treatment(g.attribute) != choose.Omitted && (g.Number == a.Number || sqlrow.Mentions(g.Expression, a.Name)) {
				return problem.Errorf("its filters hide column %q, without which no target can compute the generated column %q", a.Name, g.Name).Fix("Omit that too")
			}
		}
	}
	_, err := t.newCondition(t.Shape.Columns)
	return err
}

var errEscapes = errors.New("a pattern would now send what those keep back")

// escapes finds the tables that a pattern would take with less of a filter than their rows have had under another
// name. The state under a table's earlier name gets a problem too, and so is kept.
func (s *Source) escapes(found map[string]foundTable, states map[string]connector.TableState) map[string]error {
	problems, owners := map[string]error{}, map[uint32]tableState{}
	for name, stored := range states {
		if stored.Placement.Filter == 0 {
			continue
		}
		t := s.stateOf(name, stored, nil)
		t.filter = t.filter.Within(t.Filter)
		owners[t.Shape.OID] = t
		for _, l := range t.Shape.Leaves {
			owners[l.OID] = t
		}
		for _, oid := range t.Former {
			owners[oid] = t
		}
	}
	for name, now := range found {
		if now.catalogTable == nil {
			continue
		}
		owner, wasFiltered := owners[now.OID]
		isNamed := s.IsNamed(now.ownName())
		if !wasFiltered || isNamed || owner.name == now.name() && len(owner.Shape.Parents) <= len(now.Parents) {
			continue
		}
		stored, isTaken := states[name]
		keepsState := owner.Shape.OID == now.OID && owner.Placement == now.placement && !isTaken && owner.isFollowed() && owner.Stale == "" && owner.unproved(now.catalogTable) == ""
		if keepsState || !s.define(name, stored, now).exposes(owner) {
			continue
		}
		problems[name] = problem.Errorf("its rows have had the filters of %v, and %w", owner.name, errEscapes).
			Fix("List %v by name in the source's `tables`, with the filters that it needs, or leave it out", now.ownName())
		if owner.Shape.OID == now.OID && owner.name != now.name() {
			problems[owner.name.String()] = fmt.Errorf("it was renamed to %s, where %w", name, problems[name])
		}
	}
	return problems
}

// exposes reports whether it would send rows or columns that an earlier table with its rows has kept back.
func (t tableState) exposes(earlier tableState) bool {
	hidden := earlier.HiddenColumns()
	return !choose.Implies(t.filter.Where, earlier.filter.Where) || slices.ContainsFunc(t.Shape.Columns, func(a attribute) bool {
		wasHidden := slices.Contains(hidden, a.Name)
		if t.Shape.OID == earlier.Shape.OID {
			wasHidden = earlier.treatment(a) != choose.Sent
		}
		return wasHidden && t.treatment(a) == choose.Sent
	})
}

// gained returns a warning about the columns that are sent, and that a table has gained since it was given `omit`.
func (t tableState) gained() error {
	var names []string
	for _, a := range t.Shape.Columns {
		if t.filter.Omit != nil && a.Number > t.Reviewed && t.treatment(a) == choose.Sent {
			names = append(names, strconv.Quote(a.Name))
		}
	}
	return choose.Gained(names)
}

// stopUnfiltered invalidates the tables whose filters the config has changed, before the stream brings any of their rows.
func (s *session) stopUnfiltered(ctx context.Context) error {
	states := s.feed.TableStates()
	parents := func(name pg.Name) []pg.Name {
		if stored, exists := states[name.String()]; exists {
			return stored.Detail.(*tableDetail).Shape.Parents
		}
		return nil
	}
	return s.feed.Between(ctx, func() error {
		for name, stored := range states {
			t := s.stateOf(name, stored, nil)
			_, isTaken := s.OwnName(t.name)
			wanted, exposure := s.inheritedFilter(t.name, parents)
			isChanged := t.filter.Fingerprint() != t.Placement.Filter || t.HashKey != s.HashKeyOf(t.filter) ||
				(isTaken || t.Parent != "") && (wanted != t.Placement.Filter || exposure != nil)
			if isChanged && t.isFollowed() {
				s.feed.Invalidate(name, "its filters have changed")
			}
		}
		return nil
	})
}
