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

// isShadow reports whether a table is such a one, which no pattern takes. The one that it alters may be among the
// others, or may be gone just now and have filters.
func (s *Source) isShadow(table string, others map[string]*catalogTable) bool {
	if s.IsNamed(s.own(table)) || !strings.HasPrefix(table, "_") {
		return false
	}
	if utf8.RuneCountInString(table) == maxName {
		names := slices.Collect(maps.Keys(others))
		for _, named := range s.OwnNames() {
			names = append(names, named.Table)
		}
		stem := strings.TrimLeft(table, "_")
		if slices.ContainsFunc(names, func(name string) bool {
			return name[0] != '_' && strings.HasPrefix(name, stem[:min(len(stem), keptOfName)])
		}) {
			return true
		}
	}
	match := shadowName.FindStringSubmatch(table)
	return match != nil && slices.ContainsFunc([]string{match[1], "_" + match[1]}, func(base string) bool {
		p, isTaken := s.Selects(s.own(base))
		return others[base] != nil || !isTaken || !s.PatternFilter(s.own(table)).Covers(s.Filter(p.Filter))
	})
}
