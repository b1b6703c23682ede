package choose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
)

// An alias is a table's `as`. In a pattern's, a * stands for what the * in the same part of the pattern has matched.
type alias struct{ own, inLog sqlrow.Name }

func (s *Tables) newAlias(own sqlrow.Name, text string, isPattern bool) (a alias, err error) {
	if text == "" {
		return a, nil
	}
	a.own = own
	a.inLog, err = s.parseName(text)
	fits := func(own, inLog string) bool {
		return strings.Count(own, "*") <= 1 && strings.Count(own, "*") == strings.Count(inLog, "*")
	}
	if err == nil && (isPattern && (!fits(own.Schema, a.inLog.Schema) || !fits(own.Table, a.inLog.Table)) || !isPattern && strings.Contains(text, "*")) {
		err = problem.Errorf("%v cannot be sent as %v", own, a.inLog).Fix(`Each part needs one * in both or in neither, as in {name: "public.*", as: "eu.*"}`)
	}
	return a, err
}

// translate returns a name that fits one pattern as it is under another.
func translate(name, from, to sqlrow.Name) sqlrow.Name {
	part := func(name, from, to string) string {
		prefix, suffix, _ := strings.Cut(from, "*")
		return strings.Replace(to, "*", strings.TrimSuffix(strings.TrimPrefix(name, prefix), suffix), 1)
	}
	return sqlrow.Name{Schema: part(name.Schema, from.Schema, to.Schema), Table: part(name.Table, from.Table, to.Table)}
}

// LogName returns the name in the log of a table of the database.
func (s *Tables) LogName(own sqlrow.Name) sqlrow.Name {
	if _, isNamed := s.placements[own]; isNamed {
		return cmp.Or(s.aliases[own], own)
	}
	if r, _ := s.lastRule(own); r.alias != (alias{}) {
		return translate(own, r.alias.own, r.alias.inLog)
	}
	return own
}

// OwnName returns the name in the database of a table of the log, and whether the config takes that.
func (s *Tables) OwnName(inLog sqlrow.Name) (sqlrow.Name, bool) {
	candidates := []sqlrow.Name{s.ownNames[inLog], inLog}
	for _, r := range s.rules {
		if r.alias != (alias{}) {
			candidates = append(candidates, translate(inLog, r.alias.inLog, r.alias.own))
		}
	}
	for _, own := range candidates {
		if _, selected := s.Selects(own); selected && own != (sqlrow.Name{}) && s.LogName(own) == inLog {
			return own, true
		}
	}
	return sqlrow.Name{}, false
}

// HasAliases reports whether any table has an `as`.
func (s *Tables) HasAliases() bool {
	has := slices.ContainsFunc(s.rules, func(r rule) bool { return r.alias != alias{} })
	for _, inLog := range s.aliases {
		has = has || inLog != sqlrow.Name{}
	}
	return has
}
