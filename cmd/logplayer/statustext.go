package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ops/report"
)

// Without --all, these keep the status to about one screen however many targets there are.
const (
	maxProblems     = 5 // of targets, and as many of tables; the others are always shown
	maxTargets      = 16
	maxLastErrors   = 3
	maxHolds        = 5
	maxRecordTables = 5
	maxProducers    = 5
	maxNameLength   = 32
)

const unknown, none = "?", "-"

// statusText puts the problems before the tables, where a short screen does not cut them off.
func statusText(status report.Status, all bool, s screen) string {
	sections := []string{
		logText(status.Log, s) + s.paragraph(countStates(status.WorstFirst())),
		problemsText(status.Problems, all, s),
		sourcesText(status.Sources, s),
		targetsText(status.WorstFirst(), all),
		pastErrorsText(status, all, s),
		recordsText(status.Tables, all),
		holdsText(status.Log.Storage, all),
		producersText(status, all),
		tablesText(status.Sources, all),
	}
	return strings.Join(slices.DeleteFunc(sections, func(text string) bool { return text == "" }), "\n")
}

func logText(log report.Log, s screen) string {
	if log.Name == "" {
		return "log: out of reach\n"
	}
	extent := fmt.Sprintf("entries %d to %d", *log.First, *log.Last)
	if *log.Last == 0 {
		extent = "empty"
	} else if *log.First > *log.Last {
		extent = fmt.Sprint("trimmed up to its end at ", *log.Last)
	}
	text := s.paragraph(fmt.Sprintf("log %s: %s, %s", log.Name, extent, report.Rate(*log.EntriesPerSecond)))
	storage := log.Storage
	if storage == nil { // only then is there a choice of roles
		return text + roleText(log.Role, s)
	}
	size := fmt.Sprintf("size: %s of %s", words.Bytes(storage.Bytes), words.Bytes(storage.MaxBytes))
	if len(storage.Holds) > 0 {
		oldest := storage.Holds[0]
		size += fmt.Sprintf(", %s held; the oldest hold is %s, at %d", words.Bytes(storage.HeldBytes), oldest.Name, oldest.Index)
		if !oldest.IsTarget {
			size += " (not a target here)"
		}
	}
	if left := storage.SecondsUntilFull; left != nil && *left > 0 { // a full log is among the problems
		size += "; full in " + words.Seconds(*left)
	}
	return text + s.paragraph(size)
}

func roleText(role string, s screen) string {
	if role == "" {
		return ""
	}
	if role == "standby" {
		role += ", which takes over if the writer goes away"
	}
	return s.paragraph("role: " + role)
}

func countStates(targets []report.Target) string {
	if len(targets) == 0 {
		return "no targets"
	}
	return "targets: " + countBy(targets, func(t report.Target) string { return t.State })
}

// countBy counts the items by a word for each, as in "1 halted, 2 live".
func countBy[T any](items []T, word func(T) string) string {
	var words []string
	counts := map[string]uint64{}
	for _, item := range items {
		w := word(item)
		counts[w]++
		if counts[w] == 1 {
			words = append(words, w)
		}
	}
	for i, w := range words {
		words[i] = report.Count(counts[w]) + " " + w
	}
	return strings.Join(words, ", ")
}

func problemsText(problems []report.Problem, all bool, s screen) (text string) {
	counts := map[string]int{}
	for _, p := range problems {
		var about string
		if p.Target != "" {
			about = "target"
		} else if p.Table != "" {
			about = "table"
		}
		counts[about]++
		if about == "" || counts[about] <= maxProblems || all {
			text += problemText(p, s)
		}
	}
	for _, about := range []string{"table", "target"} {
		if rest := counts[about] - maxProblems; rest > 0 && !all {
			text += fmt.Sprintf("and %s in trouble; --all lists them\n", words.Count(rest, "more "+about))
		}
	}
	return text
}

func problemText(p report.Problem, s screen) string {
	text := p.Summary
	if p.Cause != "" {
		text += ": " + p.Cause
	}
	text = s.paragraph(text)
	if cause, whole := strings.CutPrefix(text, printable(p.Summary)); whole {
		colour := yellow
		if p.Critical {
			colour = red
		}
		text = s.paint(colour, printable(p.Summary)) + cause
	}
	if p.Advice != "" {
		text += s.paragraph("  " + p.Advice)
	}
	return text
}

func targetsText(targets []report.Target, all bool) string {
	if len(targets) == 0 {
		return ""
	}
	shown, rest := atMost(targets, maxTargets, all)
	var rows [][]string
	var atLeastOnce []string
	for _, t := range shown {
		if t.AtLeastOnce {
			atLeastOnce = append(atLeastOnce, t.Name)
		}
		name, takes := t.Name, strings.NewReplacer("partition ", "", " of all tables", "").Replace(t.Takes)
		if !all {
			name, takes = shorten(name, maxNameLength), shorten(takes, 24)
		}
		index, catchUp := unknown, none
		if t.Checked {
			index = fmt.Sprint(t.Index)
		}
		if t.SecondsToCatchUp != nil {
			catchUp = words.Seconds(*t.SecondsToCatchUp)
		}
		rows = append(rows, []string{name, t.State, index, orUnknown(t.Pending, report.Count),
			orUnknown(t.PendingAgeSeconds, words.Seconds), report.Rate(t.EntriesPerSecond), catchUp, takes})
	}
	text := table("TARGET STATE INDEX PENDING AGE RATE CATCH-UP TAKES", rows)
	if len(rest) > 0 {
		text += printable("and "+countBy(rest, func(t report.Target) string { return t.State })) + "; --all lists them\n"
	}
	if atLeastOnce != nil {
		text += printable("at least once: "+words.List(atLeastOnce)) + "\n"
	}
	return text
}

func orUnknown[T any](value *T, word func(T) string) string {
	if value == nil {
		return unknown
	}
	return word(*value)
}

// pastErrorsText lists the errors that targets have recovered from, the latest first, and the limits that have been
// reached.
func pastErrorsText(status report.Status, all bool, s screen) (text string) {
	failed := slices.DeleteFunc(slices.Clone(status.Targets), func(t report.Target) bool {
		return t.Error != "" || t.LastError == "" || t.LastErrorTime == nil
	})
	slices.SortStableFunc(failed, func(a, b report.Target) int { return b.LastErrorTime.Compare(*a.LastErrorTime) })
	shown, rest := atMost(failed, maxLastErrors, all)
	for _, t := range shown {
		text += s.paragraph(fmt.Sprintf("last error of %s, %s: %s", t.Name, ago(status, *t.LastErrorTime), t.LastError))
	}
	if len(rest) > 0 {
		text += fmt.Sprintf("and those of %s; --all lists them\n", words.Count(len(rest), "more target"))
	}
	for _, l := range status.Daemon.Limits {
		if l.Reached > 0 {
			text += fmt.Sprintf("limits.%s was reached %s since the start; %s in use now\n", l.Name, words.Count(l.Reached, "time"), l.Usage())
		}
	}
	return text
}

func ago(status report.Status, then time.Time) string {
	return words.Seconds(status.Time.Sub(then).Truncate(time.Second).Seconds()) + " ago"
}

// recordsText lists the registered tables whose records have not all fitted, or with all, each that has counts.
func recordsText(tables []report.RecordCounts, all bool) string {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t report.RecordCounts) bool { return !all && t.Rescued+t.Dead == 0 })
	if len(tables) == 0 {
		return ""
	}
	shown, rest := atMost(tables, maxRecordTables, all)
	var rows [][]string
	for _, t := range shown {
		if !all {
			t.Name, t.DeadLetters = shorten(t.Name, maxNameLength), shorten(t.DeadLetters, maxNameLength)
		}
		rows = append(rows, []string{t.Name, report.Count(t.Rescued), report.Count(t.Dead), cmp.Or(t.DeadLetters, none)})
	}
	text := table("TABLE RESCUED DEAD DEAD-LETTERS", rows)
	if len(rest) > 0 {
		text += fmt.Sprintf("and %s; --all lists them\n", words.Count(len(rest), "more table"))
	}
	return text
}

// holdsText lists the holds of readers and of other players, oldest first.
func holdsText(storage *report.Storage, all bool) string {
	if storage == nil {
		return ""
	}
	holds := slices.DeleteFunc(slices.Clone(storage.Holds), func(h report.Hold) bool { return h.IsTarget })
	if len(holds) == 0 {
		return ""
	}
	shown, _ := atMost(holds, maxHolds, all)
	var rows [][]string
	for _, h := range shown {
		if !all {
			h.Name = shorten(h.Name, maxNameLength)
		}
		rows = append(rows, []string{h.Name, fmt.Sprint(h.Index)})
	}
	text := table("HOLD INDEX", rows)
	if len(shown) < len(holds) {
		text += "and more, further on; --all lists them\n"
	}
	return text
}

func producersText(status report.Status, all bool) string {
	producers := slices.DeleteFunc(slices.Clone(status.Producers), func(p report.Producer) bool { return p.IsSource })
	if len(producers) == 0 {
		return ""
	}
	sources := len(status.Producers) - len(producers)
	shown, _ := atMost(producers, maxProducers, all)
	var rows [][]string
	for _, p := range shown {
		name, connected := p.Name, "no"
		if !all {
			name = shorten(name, maxNameLength)
		}
		if p.Connected {
			connected = "yes"
		}
		used := orUnknown(p.Used, func(t time.Time) string { return ago(status, t) })
		rows = append(rows, []string{name, connected, fmt.Sprint(p.Number), fmt.Sprint(p.Index), used})
	}
	text := table("PRODUCER CONNECTED NUMBER INDEX USED", rows)
	total := uint64(len(status.Producers))
	if storage := status.Log.Storage; storage != nil {
		total = max(total, storage.Producers)
	}
	if rest := total - uint64(len(shown)+sources); rest > 0 {
		text += fmt.Sprintf("and %s more, used earlier\n", report.Count(rest))
	}
	return text
}
