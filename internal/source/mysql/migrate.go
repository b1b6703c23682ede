package mysql

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
)

// alter applies the clauses that follow a table's name.
func (s *statement) alter(ctx context.Context, own sqlrow.Name, mayDelete bool) error {
	if s.accept("WAIT") {
		s.take()
	}
	s.accept("NOWAIT")
	var renamed sqlrow.Name
	var clauses []*parser
	gainsCascade := false
	// New lists of values may leave some rows with no partition, and the server then deletes those.
	mayDelete = mayDelete || s.has("REORGANIZE") && s.has("IN")
	for _, clause := range s.list() {
		s.noteExchange(own, *clause)
		s.noteRename(own, *clause)
		gainsCascade = gainsCascade || clause.has("REFERENCES") && clause.has("CASCADE", "SET")
		if len(clause.rest) > 1 && clause.peek().Is("RENAME") && !clause.rest[1].Is("COLUMN", "INDEX", "KEY") {
			clause.take()
			clause.acceptAny("TO", "AS", "=")
			renamed = s.nameOf(clause)
		} else {
			clauses = append(clauses, clause)
		}
		if clause.peek().Is("REORGANIZE") { // which comes last, and has commas of its own
			break
		}
	}
	s.touch(own)
	var err error
	switch name, state, isFollowed := s.stateOf(own); {
	case gainsCascade: // the stream may be behind, and the catalog need not have that foreign key any more
		s.relink(own, "has gained a foreign key")
		s.replace(own, "it has gained a foreign key that cascades")
	case !isFollowed || !isFlowing(state):
	case mayDelete || s.HasFailed || s.EmptyIsNull && s.catalog.IsMariaDB:
		s.invalidate(name, "a migration may have changed its rows")
	default:
		err = s.migrate(ctx, name, state, clauses)
	}
	if err != nil || renamed == (sqlrow.Name{}) {
		return err
	}
	return s.move(ctx, [][2]sqlrow.Name{{own, renamed}})
}

// noteExchange is given any clause, and looks for one that moves rows between a partition and another table.
func (s *statement) noteExchange(own sqlrow.Name, clause parser) {
	isSwap, isOutward := clause.accept("EXCHANGE"), clause.accept("CONVERT", "PARTITION")
	if !isSwap && !isOutward && !clause.peek().Is("CONVERT") || !clause.skipTo("TABLE") {
		return
	}
	other, origins := s.nameOf(&clause), map[sqlrow.Name]sqlrow.Name{}
	if isSwap || isOutward {
		origins[other] = own
	}
	if !isOutward {
		origins[own] = other
	}
	s.passOnGuards(origins)
	s.replace(other, "it has changed places with a partition")
}

// migrate gives a table its next shape if the clauses prove that, and otherwise has it copied.
func (s *statement) migrate(ctx context.Context, name string, state connector.TableState, clauses []*parser) error {
	d, filter := *detailOf(state), s.Filter(state.Placement.Filter)
	a := newAlteration(d.Shape, filter, s.catalog.IsMariaDB)
	isProved := !slices.ContainsFunc(clauses, func(clause *parser) bool { return !a.apply(clause) }) && treatsAlike(filter, d.Shape, a.shape)
	d.Shape = a.shape
	d.Matched = matchedIn(d.Shape, filter, d.Matched)
	var out *outlet
	if isProved {
		out, _ = s.newOutlet(name, &d, state.Placement) // a survey gives the cause
	}
	if out == nil {
		s.invalidate(name, "a migration may have changed its rows")
		return nil
	}
	m := connector.Migration{Table: name, Definition: connector.Definition{Schema: out.Schema, Detail: &d}, ChangesRows: a.changesRows}
	m.Defaults = out.defaults(d.Shape, a.defaults)
	return s.redefine(ctx, m)
}

func (s *statement) redefine(ctx context.Context, m connector.Migration) error {
	defer s.tables.clear()
	if err := s.feed.AddSchemas(m.Schema); errors.Is(err, connector.ErrNoRoomForSchemas) {
		s.invalidate(m.Table, err.Error())
		return nil
	} else if err != nil {
		return err
	}
	return s.feed.Migrate(ctx, s.change, m)
}

func (s *statement) renameAll(ctx context.Context) error {
	var steps [][2]sqlrow.Name
	s.accept("IF", "EXISTS")
	for _, item := range s.list() {
		from := s.nameOf(item)
		item.skipTo("TO")
		steps = append(steps, [2]sqlrow.Name{from, s.nameOf(item)})
	}
	return s.move(ctx, steps)
}

// move applies the steps of one statement together, since a swap leaves a table's name in place.
func (s *statement) move(ctx context.Context, steps [][2]sqlrow.Name) error {
	former := map[sqlrow.Name]sqlrow.Name{} // by the name that each table ends up with
	for _, step := range steps {
		first := cmp.Or(former[step[0]], step[0])
		delete(former, step[0])
		former[step[1]] = first
		s.relink(step[0], "was renamed")
		s.relink(step[1], "was replaced")
		s.touch(step[0])
		s.touch(step[1])
	}
	maps.DeleteFunc(former, func(to, from sqlrow.Name) bool { return to == from })
	s.passOnGuards(former)
	for to := range former {
		s.replace(to, "another table has taken its name")
	}
	for _, to := range slices.SortedFunc(maps.Keys(former), func(a, b sqlrow.Name) int { return strings.Compare(a.String(), b.String()) }) {
		if _, isRefilled := former[former[to]]; !isRefilled {
			s.next.retireGuard(s.guardKey(former[to]))
			if err := s.rename(ctx, former[to], to); err != nil {
				return err
			}
		}
	}
	return nil
}

// rename follows a table that has left its name empty. One that targets cannot simply rename is dropped, and a survey finds it anew.
func (s *statement) rename(ctx context.Context, from, to sqlrow.Name) error {
	name, state, isFollowed := s.stateOf(from)
	if !isFollowed {
		return nil
	}
	next := s.LogName(to).String()
	p, isTaken := s.Selects(to)
	_, isUsed := s.feed.Table(next)
	isShadow := s.shadowed(to.Table, map[string]*catalogTable{from.Table: {}}) != ""
	if to.Schema == s.Source.Database && isTaken && !isUsed && !isShadow && p == state.Placement && isFlowing(state) {
		d := *detailOf(state)
		d.Table = to.Table
		if out, err := s.newOutlet(next, &d, p); err == nil {
			s.next.Guards = with(s.next.Guards, to.Table, nil) // its state has the filter
			return s.redefine(ctx, connector.Migration{Table: name, Definition: connector.Definition{Schema: out.Schema, Detail: &d}, ChangesRows: "it was renamed"})
		}
	}
	defer s.tables.clear()
	return s.feed.Remove(ctx, name, true)
}
