package mysql

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// shadowName is that of a table which gh-ost or pt-online-schema-change keeps beside the one that it alters.
var shadowName = regexp.MustCompile(`^_+(.+?)(?:_\d{14})?_(?:gho|ghc|del|new|old)$`)

// Those tools cut a name short at maxName characters, but keep at least keptOfName of their table's.
const maxName, keptOfName = 64, 40

// shadowed returns the table of which one is such a shadow, or "". No pattern takes a shadow. Its table may be among the
// others, or may be gone just now, and have filters or be excluded.
func (s *Source) shadowed(table string, others map[string]*catalogTable) string {
	if s.IsNamed(s.own(table)) || !strings.HasPrefix(table, "_") {
		return ""
	}
	if match := shadowName.FindStringSubmatch(table); match != nil {
		for _, base := range []string{match[1], "_" + match[1]} {
			p, _ := s.Selects(s.own(base))
			if others[base] != nil || s.Excludes(s.own(base)) || !s.PatternFilter(s.own(table)).Covers(s.Filter(p.Filter)) {
				return base
			}
		}
	}
	if utf8.RuneCountInString(table) < maxName {
		return ""
	}
	names := slices.Sorted(maps.Keys(others))
	for _, named := range s.OwnNames() {
		names = append(names, named.Table)
	}
	stem := strings.TrimLeft(table, "_")
	for _, name := range names {
		own := strings.TrimLeft(name, "_")
		if len(name)-len(own) < len(table)-len(stem) && strings.HasPrefix(own, stem[:min(len(stem), keptOfName)]) {
			return name
		}
	}
	return ""
}

// followed returns the tables that have a state, as the others for shadowed.
func (s *session) followed() map[string]*catalogTable {
	tables := map[string]*catalogTable{}
	for _, state := range s.feed.TableStates() {
		tables[detailOf(state).Table] = new(catalogTable)
	}
	return tables
}
