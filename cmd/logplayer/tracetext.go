package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
)

const maxMutations, maxTargetsPerMutation = 20, 3

func (t trace) text(all bool, s screen) string {
	age := words.Seconds(time.Since(t.Time).Truncate(time.Second).Seconds())
	text := fmt.Sprintf("entry %d: appended %s (%s ago), %s\n",
		t.Index, t.Time.Format(time.RFC3339Nano), age, words.Count(len(t.Mutations), "mutation"))
	if t.Part > 0 && *t.LastPart {
		text += fmt.Sprintf("it is part %d of a large transaction, and the last\n", t.Part)
	} else if t.Part > 0 {
		text += fmt.Sprintf("it is part %d of a large transaction, which goes on in a later entry\n", t.Part)
	}
	if len(t.Mutations) > 0 {
		text += "\n" + t.mutationsText(all)
	}
	if len(t.Targets) == 0 {
		return text + "\nno targets\n"
	}
	return text + "\n" + t.targetsText(all, s)
}

func (t trace) mutationsText(all bool) string {
	shown, rest := atMost(t.Mutations, maxMutations, all)
	var rows [][]string
	var changes string
	for _, m := range shown {
		op := m.Op
		if m.Detail != "" {
			op += " (" + m.Detail + ")"
		}
		if len(m.Changes) > 0 {
			changes += printable(m.Table+": "+strings.Join(m.Changes, "; ")) + "\n"
		}
		name, key := m.Table, none
		if m.Key != nil {
			key = strconv.Quote(*m.Key)
		} else if m.KeyBase64 != nil {
			key = strconv.Quote(string(m.KeyBase64))
		}
		if !all {
			name, key = shorten(name, 24), shorten(key, maxNameLength)
		}
		takers, more := atMost(m.Targets, maxTargetsPerMutation, all)
		goesTo := cmp.Or(strings.Join(takers, ", "), "no target")
		if len(more) > 0 {
			goesTo += fmt.Sprintf(" and %d more", len(more))
		}
		rows = append(rows, []string{name, key, op, cmp.Or(strings.Join(m.Partitions, ", "), none), goesTo})
	}
	text := table("TABLE KEY OP PARTITION TARGETS", rows)
	if len(rest) > 0 {
		text += fmt.Sprintf("and %d more: logplayer trace %d --all\n", len(rest), t.Index)
	}
	text += changes
	untaken := 0
	for _, m := range t.Mutations {
		if len(m.Targets) == 0 {
			untaken++
		}
	}
	if untaken > 0 {
		text += fmt.Sprintf("no target takes %s of this entry\n", words.Count(untaken, "mutation"))
	}
	return text
}

func (t trace) targetsText(all bool, s screen) string {
	shown, rest := atMost(slices.SortedStableFunc(slices.Values(t.Targets), func(a, b tracedTarget) int {
		return slices.Index(fatesWorstFirst, a.Fate) - slices.Index(fatesWorstFirst, b.Fate)
	}), maxTargets, all)
	var rows [][]string
	var details string
	for _, target := range shown {
		rows = append(rows, []string{target.Name, target.Fate, fmt.Sprint(target.Mutations), target.State,
			orUnknown(target.Index, func(index uint64) string { return fmt.Sprint(index) })})
		if target.Detail != "" {
			details += s.paragraph(target.Name + " " + target.Fate + ": " + target.Detail)
		}
	}
	text := table("TARGET ENTRY MUTATIONS STATE INDEX", rows)
	if len(rest) > 0 {
		text += fmt.Sprintf("and %s: logplayer trace %d --all\n", countBy(rest, func(t tracedTarget) string { return t.Fate }), t.Index)
	}
	if details != "" {
		text += "\n" + details
	}
	return text
}
