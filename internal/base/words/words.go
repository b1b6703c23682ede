// Package words puts names and numbers into messages.
package words

import (
	"fmt"
	"regexp"
	"strings"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

var plain = regexp.MustCompile(`^[\pL\pN_/]([\pL\pN_.,:/@+=-]*[\pL\pN_/@+=-])?$`) // a full stop after it ends the sentence

// Arg quotes a name so that a command in a message can be pasted into a shell.
func Arg(name string) string {
	if plain.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// Count returns a number with its noun, which must take an s for its plural.
func Count[T int | uint64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Entries names the entries from one index to another.
func Entries(first, last uint64) string {
	if first == last {
		return fmt.Sprint("entry ", first)
	}
	return fmt.Sprintf("entries %d to %d", first, last)
}

// Action returns an action as operators type it.
func Action(a pb.Action) string { return enum(a, "ACTION_") }

// Difference says how a target differs from its source.
func Difference(d *pb.Difference) string {
	if d.GetOfTable() {
		return "table " + d.GetTable() + " " + d.GetProblem()
	}
	return "row " + string(d.GetKey()) + " of table " + d.GetTable() + " " + d.GetProblem()
}

// Outcome returns the outcome of an action.
func Outcome(o pb.Outcome) string {
	return strings.Replace(enum(o, "OUTCOME_"), "unspecified", "unknown", 1)
}

func enum(value fmt.Stringer, prefix string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(value.String(), prefix)), "_", " ")
}

// Error returns an error's text as a protobuf string can hold it, and "" for nil.
func Error(err error) string {
	if err == nil {
		return ""
	}
	return strings.ToValidUTF8(err.Error(), "\uFFFD")
}

// List names the first few of some things, and counts the rest.
func List(names []string) string {
	const most = 8
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Join spells each item, and puts a separator between them.
func Join[T any](items []T, separator string, spell func(T) string) string {
	spelled := make([]string, len(items))
	for i, item := range items {
		spelled[i] = spell(item)
	}
	return strings.Join(spelled, separator)
}
