package postgres

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

const everyTable = "*.*"

// A rule takes the tables that match a pattern, or leaves them out.
type rule struct {
	pattern   string
	selector  span.Selector
	excludes  bool
	placement connector.Placement
	alias     alias
}

func newRule(pattern string, excludes bool, p connector.Placement, a alias) rule {
	selector, _ := span.NewSelector([]string{pattern}, 0, 0) // which refuses only an empty pattern
	return rule{pattern, selector, excludes, p, a}
}

func (s *Source) parseTables(n *yaml.Node) error {
	s.hasTables = true
	return keys.List(s.parseTable)(n)
}

func (s *Source) parseTable(n *yaml.Node) error {
	var text, as string
	var f filter
	var p connector.Placement
	if strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!") {
		return problem.Errorf("YAML takes %s for a tag", n.Tag).Fix(`Put it in quotes: "%s"`, n.Tag)
	}
	var err error
	if n.Kind == yaml.MappingNode {
		known := f.keys()
		known["name"], known["as"] = keys.Word(&text), keys.Word(&as)
		known["shard_by"] = keys.Text(func(column string) error {
			p.Everywhere = column == "all"
			if !p.Everywhere {
				p.Column = pg.Unquote(column)
			}
			return nil
		})
		err = cmp.Or(keys.Mapping(n, known), f.check())
	} else {
		err = keys.Word(&text)(n)
	}
	if err != nil {
		return err
	}
	if text == "" {
		return errors.New("the table has no name")
	}
	p.Filter = f.fingerprint()
	s.filters[p.Filter] = f
	return s.addTable(text, as, p)
}

var quotedPart = regexp.MustCompile(`"(?:[^"]|"")*"`)

func (s *Source) addTable(text, as string, p connector.Placement) error {
	text, excludes := strings.CutPrefix(text, "!")
	if text == "*" {
		text = everyTable
	}
	own, err := pg.ParseName(text)
	if err != nil {
		return err
	}
	isPattern := strings.Contains(quotedPart.ReplaceAllString(text, ""), "*")
	a, err := newAlias(own, as, isPattern)
	name := cmp.Or(a.inLog, own)
	_, isListed := s.placements[own]
	_, isTaken := s.ownNames[name]
	switch {
	case err != nil:
		return err
	case excludes && (p != connector.Placement{} || as != ""):
		return errors.New("a table that is left out has no other keys")
	case excludes || isPattern:
		s.rules = append(s.rules, newRule(own.String(), excludes, p, a))
		return nil
	case isListed || isTaken:
		return problem.Errorf("the table %v is listed twice", name).Fix("Remove one of the two")
	}
	t := connector.SourceTable{Name: name.String(), Placement: p}
	if short, inPublic := strings.CutPrefix(t.Name, "public."); inPublic {
		t.ShortName = short
	}
	s.named, s.placements[own], s.aliases[own], s.ownNames[name] = append(s.named, t), p, a.inLog, own
	return nil
}

// isReserved reports whether a name is one that a LogPlayer target or the outbox uses.
func (s *Source) isReserved(name pg.Name) bool {
	return name.Schema == "logplayer" || name.Schema == pg.DroppedSchema || strings.HasPrefix(name.Table, pg.CopyPrefix) ||
		name.Schema == outboxSchema && len(s.Outbox) > 0
}

func (s *Source) lastRule(name pg.Name) (r rule, ok bool) {
	for _, r := range slices.Backward(s.rules) {
		if r.selector.TakesTable(name.String()) {
			return r, true
		}
	}
	return r, false
}

// selects reports whether the config takes a table by its name in the database, and how its rows are placed.
func (s *Source) selects(name pg.Name) (connector.Placement, bool) {
	if p, isNamed := s.placements[name]; isNamed {
		return p, true
	}
	r, ok := s.lastRule(name)
	return r.placement, ok && !r.excludes && !s.isReserved(name)
}

func (s *Source) Patterns() (patterns []string) {
	for _, r := range s.rules {
		if r.alias != (alias{}) {
			patterns = append(patterns, r.alias.inLog.String())
		} else if !r.excludes {
			patterns = append(patterns, r.pattern)
		}
	}
	return patterns
}

func (s *Source) Matches(table string) bool {
	name, err := pg.ParseName(table)
	own, selected := s.ownName(name)
	_, isNamed := s.placements[own]
	return err == nil && name.String() == table && selected && !isNamed
}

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
		name := s.logName(own).String()
		if owner, isWanted := owners[name]; !isWanted {
			found[name], owners[name], next = t, own, append(next, lookup{Schema: own.Schema, Table: own.Table})
		} else if owner != own {
			t = found[name]
			t.clash = problem.Errorf("both %v and %v would have this name, so the second is not followed", owner, own).Fix("Give one of them another with `as`")
			found[name] = t
		}
	}
	for _, own := range slices.Concat(slices.Collect(maps.Keys(s.placements)), candidates) {
		if p, ok := s.selects(own); ok {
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
			name := s.logName(own).String()
			t := found[name]
			t.catalogTable = now
			found[name] = t
			if _, isNamed := s.placements[own]; now == nil && !isNamed { // it has just gone
				delete(found, name)
			}
			for _, child := range now.children() {
				if r, _ := s.lastRule(child); !r.excludes {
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
