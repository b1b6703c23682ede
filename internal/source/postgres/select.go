package postgres

import (
	"context"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A foundTable is one that the source is to follow. Its catalogTable is nil if the config names one that is not there.
type foundTable struct {
	*catalogTable
	placement connector.Placement
	// parent is set for a table that is followed only because it inherits from that one.
	parent string
	// clash is set if another table would have the same name in the log, and so is not followed.
	clash error
	// exposure is set if it would send what the filters of a table that it inherits from keep back.
	exposure error
	// isBusy means that a migration holds a lock which the survey needs, so the table is left to the next one.
	isBusy bool
}

// A table that belongs to an extension is that one's to fill.
const candidatesSQL = `SELECT json_agg(json_build_object('schema', nspname, 'table', relname) ORDER BY c.oid)
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't' AND nspname !~ '^(pg_|information_schema$)'
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')`

// find returns the tables to follow, by their names in the log.
func (s *Source) find(ctx context.Context, conn *catalog, cache *tableCache) (map[string]foundTable, error) {
	var candidates []pg.Name
	if s.Patterns() != nil {
		if err := conn.queryJSON(ctx, &candidates, candidatesSQL); err != nil {
			return nil, err
		}
	}
	found, owners := map[string]foundTable{}, map[string]pg.Name{}
	var next []lookup
	want := func(own pg.Name, t foundTable) {
		name := s.LogName(own).String()
		if owner, isWanted := owners[name]; !isWanted {
			found[name], owners[name], next = t, own, append(next, lookup{Schema: own.Schema, Table: own.Table})
		} else if owner != own {
			t = found[name]
			t.clash = problem.Errorf("both %v and %v would have this name, so the second is not followed", owner, own).Fix("Give one of them another with `as`")
			found[name] = t
		}
	}
	for _, own := range slices.Concat(s.OwnNames(), candidates) {
		if p, ok := s.Selects(own); ok {
			want(own, foundTable{placement: p})
		}
	}
	for len(next) > 0 {
		lookups := next
		next = nil
		described, err := conn.describeTables(ctx, cache, lookups)
		if err != nil {
			return nil, err
		}
		for i, now := range described {
			own := pg.Name{Schema: lookups[i].Schema, Table: lookups[i].Table}
			name := s.LogName(own).String()
			t := found[name]
			t.catalogTable = now
			found[name] = t
			if now == nil && !s.IsNamed(own) { // it has just gone
				delete(found, name)
			}
			for _, child := range now.children() {
				if !s.Excludes(child) {
					want(child, foundTable{placement: t.placement, parent: name})
				}
			}
		}
	}
	s.passOnFilters(found)
	return found, conn.addMoney(ctx, found)
}

// passOnFilters gives tables the filters of those that they inherit from, whose columns they have.
func (s *Source) passOnFilters(found map[string]foundTable) {
	parents := func(name pg.Name) []pg.Name {
		if t := found[name.String()]; t.catalogTable != nil {
			return t.Parents
		}
		return nil
	}
	for name, t := range found {
		if t.catalogTable != nil && t.Parents != nil {
			t.placement.Filter, t.exposure = s.inheritedFilter(t.name(), parents)
			found[name] = t
		}
	}
}
