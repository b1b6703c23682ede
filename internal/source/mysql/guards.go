package mysql

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector/choose"
)

// A guard is the filter that a table's rows have had under another name. No pattern may send them with less.

// These keep the checkpoint small. Past manyGuards, tables whose names differ only in numbers, as those of a rotation do, share one.
const manyGuards, maxDropped = 100, 50

var numberInName = regexp.MustCompile(`[0-9a-f]*[0-9][0-9a-f]*`)

func sharedKey(key string) string { return numberInName.ReplaceAllString(key, "*") }

// guardKey tells the tables of other databases apart, since one may come back from there.
func (s *Source) guardKey(own sqlrow.Name) string {
	if own.Schema == s.Database {
		return own.Table
	}
	return own.SQL()
}

func (known secrets) guard(key string) choose.Filter {
	return known.Guards[key].Within(known.Guards[sharedKey(key)])
}

// addGuard never weakens one, and keeps it for good.
func (known *secrets) addGuard(key string, guard choose.Filter) {
	known.Guards = with(known.Guards, key, new(guard.Within(known.Guards[key])))
	known.reviveGuard(key)
	if len(known.Guards) <= manyGuards {
		return
	}
	alike := map[string][]string{}
	for _, each := range slices.Sorted(maps.Keys(known.Guards)) {
		alike[sharedKey(each)] = append(alike[sharedKey(each)], each)
	}
	for shared, keys := range alike {
		if len(keys) == 1 {
			continue
		}
		var all choose.Filter
		for _, each := range keys {
			all = all.Within(known.Guards[each])
			delete(known.Guards, each)
		}
		known.Guards[shared] = all
	}
}

// retireGuard keeps that of a name which has been left empty for a while, since a dump or a swap may fill it again.
func (known *secrets) retireGuard(key string) {
	if _, isGuarded := known.Guards[key]; !isGuarded || slices.Contains(known.Dropped, key) {
		return
	}
	known.Dropped = append(slices.Clip(known.Dropped), key)
	if len(known.Dropped) > maxDropped {
		known.Guards, known.Dropped = with(known.Guards, known.Dropped[0], nil), known.Dropped[1:]
	}
}

// reviveGuard keeps that of a name which has been filled again for good.
func (known *secrets) reviveGuard(key string) {
	known.Dropped = slices.DeleteFunc(slices.Clone(known.Dropped), func(dropped string) bool { return dropped == key })
}

func (s *statement) retireGuardsOf(database string) {
	for _, key := range slices.Sorted(maps.Keys(s.next.Guards)) {
		if strings.HasPrefix(key, sqlrow.Quote(database)+".") || database == s.Source.Database && !strings.HasPrefix(key, `"`) {
			s.next.retireGuard(key)
		}
	}
}

// passOnGuards is given the tables that have got rows, each with the one from which those came.
func (s *statement) passOnGuards(origins map[sqlrow.Name]sqlrow.Name) {
	before, details := s.next.secrets, map[sqlrow.Name]tableDetail{}
	for _, state := range s.feed.TableStates() { // whose names may be from an `as` that is gone
		details[s.own(detailOf(state).Table)] = *detailOf(state)
	}
	for to, from := range origins {
		p, _ := s.Selects(to)
		if guard := s.filterOfRows(from, details[from], before); !s.Filter(p.Filter).Covers(guard) {
			s.next.addGuard(s.guardKey(to), guard)
		}
		s.next.reviveGuard(s.guardKey(to))
		for _, r := range before.Renames {
			if r.Table == s.guardKey(from) {
				s.next.addRename(rename{s.guardKey(to), r.From, r.To, r.Filter})
			}
		}
	}
}

// filterOfRows returns all that is kept back of a table's rows: by the config, by the one that its state was made with,
// and by its guard, unless the config has settled that by naming the table.
func (s *statement) filterOfRows(own sqlrow.Name, d tableDetail, known secrets) choose.Filter {
	p, _ := s.Selects(own)
	f := s.Filter(p.Filter).Within(d.Filter)
	if !s.IsNamed(own) {
		f = f.Within(known.guard(s.guardKey(own)))
	}
	for _, c := range d.Shape.Columns {
		switch treatment := c.treatment(f); {
		case treatment == column{Name: c.Name}.treatment(f):
		case treatment == choose.Hashed:
			f.Hash = append(slices.Clip(f.Hash), strings.ToLower(c.Name))
		case treatment == choose.Omitted:
			f.Omit = append(slices.Clip(f.Omit), strings.ToLower(c.Name))
		}
	}
	return f
}

// escaped returns why a pattern must not take a table that has a guard.
func (s *Source) escaped(own sqlrow.Name, guard choose.Filter) error {
	if s.IsNamed(own) || s.PatternFilter(own).Covers(guard) {
		return nil
	}
	return problem.Errorf("its rows have had filters under another name, and a pattern would now send what those keep back").
		Fix("List %v by name in the source's `tables`, with the filters that it needs, or leave it out", own)
}
