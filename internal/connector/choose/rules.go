package choose

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/span"
)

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

func (s *Tables) parseTables(n *yaml.Node) error {
	s.hasTables = true
	return keys.List(s.parseTable)(n)
}

func (s *Tables) parseTable(n *yaml.Node) error {
	var text, as string
	var f Filter
	var p connector.Placement
	if strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!") {
		return problem.Errorf("YAML takes %s for a tag", n.Tag).Fix(`Put it in quotes: "%s"`, n.Tag)
	}
	var err error
	if n.Kind == yaml.MappingNode {
		known := f.keys(s.Naming)
		known["name"], known["as"] = keys.Word(&text), keys.Word(&as)
		known["shard_by"] = keys.Text(func(column string) error {
			p.Everywhere = column == "all"
			if !p.Everywhere {
				p.Column = sqlrow.Unquote(column)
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
	p.Filter = f.Fingerprint()
	s.filters[p.Filter] = f
	return s.addTable(text, as, p)
}

var quotedPart = regexp.MustCompile(`"(?:[^"]|"")*"`)

func (s *Tables) addTable(text, as string, p connector.Placement) error {
	text, excludes := strings.CutPrefix(text, "!")
	if text == "*" {
		text = s.everyTable()
	}
	own, err := s.parseName(text)
	if err != nil {
		return err
	}
	s.spelled = append(s.spelled, own.Table)
	isPattern := strings.Contains(quotedPart.ReplaceAllString(text, ""), "*")
	a, err := s.newAlias(own, as, isPattern)
	name := cmp.Or(a.inLog, own)
	_, isListed := s.placements[own]
	_, isTaken := s.ownNames[name]
	switch {
	case err != nil:
		return err
	case s.Naming.HasOneSchema && own.Schema != s.Naming.Schema:
		return fmt.Errorf("%v is not in the database %s, which the URL names", own, s.Naming.Schema)
	case excludes && (p != connector.Placement{} || as != ""):
		return errors.New("a table that is left out has no other keys")
	case excludes || isPattern:
		s.rules = append(s.rules, newRule(own.String(), excludes, p, a))
		return nil
	case isListed || isTaken:
		return problem.Errorf("the table %v is listed twice", name).Fix("Remove one of the two")
	}
	t := connector.SourceTable{Name: name.String(), Placement: p}
	if short, isShort := strings.CutPrefix(t.Name, s.Naming.Schema+"."); isShort {
		t.ShortName = short
	}
	s.named, s.placements[own], s.aliases[own], s.ownNames[name] = append(s.named, t), p, a.inLog, own
	return nil
}

// isReserved reports whether a name is one that a LogPlayer target or the outbox uses.
func (s *Tables) isReserved(name sqlrow.Name) bool {
	return slices.Contains(s.Naming.ReservedSchemas, name.Schema) || strings.HasPrefix(name.Table, s.Naming.ReservedPrefix)
}

func (s *Tables) lastRule(name sqlrow.Name) (r rule, ok bool) {
	for _, r := range slices.Backward(s.rules) {
		if r.selector.TakesTable(name.String()) {
			return r, true
		}
	}
	return r, false
}

// Selects reports whether the config takes a table by its name in the database, and how its rows are placed.
func (s *Tables) Selects(name sqlrow.Name) (connector.Placement, bool) {
	if p, isNamed := s.placements[name]; isNamed {
		return p, true
	}
	r, ok := s.lastRule(name)
	return r.placement, ok && !r.excludes && !s.isReserved(name)
}

// Patterns implements connector.Matcher.
func (s *Tables) Patterns() (patterns []string) {
	for _, r := range s.rules {
		if r.alias != (alias{}) {
			patterns = append(patterns, r.alias.inLog.String())
		} else if !r.excludes {
			patterns = append(patterns, r.pattern)
		}
	}
	return patterns
}

// Matches implements connector.Matcher.
func (s *Tables) Matches(table string) bool {
	name, err := s.parseName(table)
	own, selected := s.OwnName(name)
	_, isNamed := s.placements[own]
	return err == nil && name.String() == table && selected && !isNamed
}
