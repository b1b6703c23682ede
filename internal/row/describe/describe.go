// Package describe puts alters, copies, partial puts and pieces into words, so that every command uses the same ones.
package describe

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/span"
)

var (
	kinds  = []string{"change", "begin copy", "end copy", "cancel copy", "drop", "empty partitions", "remove partitions"}
	copies = []string{"none", "asked", "repair", "fallback", "partition"}
)

func name(names []string, number int) string {
	if number >= len(names) {
		return strconv.Itoa(number)
	}
	return names[number]
}

// Kind returns the name of what an alter does.
func Kind(k span.AlterKind) string { return name(kinds, int(k)) }

// Copy returns the name of the reason for a copy.
func Copy(c span.Copy) string { return name(copies, int(c)) }

// Detail returns in a few words what a mutation is beyond its op, or "".
func Detail(m span.Mutation) string {
	var parts []string
	switch {
	case m.Op() == span.OpAlter:
		a, err := m.Alteration()
		if err != nil {
			return "unreadable"
		}
		return Kind(a.Kind)
	case m.Copied():
		parts = append(parts, "copied")
	case m.Copy() != span.NoCopy:
		parts = append(parts, "during a copy")
	}
	if m.Partial() {
		parts = append(parts, "partial")
	}
	if piece, isPiece := m.Piece(); isPiece && piece.Last {
		parts = append(parts, fmt.Sprintf("last piece at %d", piece.Offset))
	} else if isPiece {
		parts = append(parts, fmt.Sprintf("piece at %d", piece.Offset))
	}
	return strings.Join(parts, ", ")
}

// Changes lists how a table differs after an alteration. It returns none if either schema is not known.
func Changes(a span.Alteration, after span.Schema) (changes []string) {
	if a.Before.ID() == 0 || after.ID() == 0 {
		return nil
	}
	if a.Before.Table() != after.Table() {
		changes = append(changes, "rename the table from "+a.Before.Table())
	}
	kept := map[string]bool{}
	for _, c := range after.Columns() {
		old, existed := a.Previous(c)
		if !existed {
			changes = append(changes, fmt.Sprintf("add %s %s", c.Name, logical.Of(c)))
			continue
		}
		kept[old.Name] = true
		changes = append(changes, columnChanges(old, c)...)
	}
	for _, old := range a.Before.Columns() {
		if !kept[old.Name] {
			changes = append(changes, "drop "+old.Name)
		}
	}
	for _, r := range a.Relabels {
		changes = append(changes, fmt.Sprintf("relabel %s to %s in %s", r.From, r.To, r.Column))
	}
	if !slices.Equal(a.Before.Key(), after.Key()) {
		changes = append(changes, fmt.Sprintf("make the key (%s)", strings.Join(after.Key(), ", ")))
	}
	return changes
}

func columnChanges(old, c span.Column) (changes []string) {
	if old.Name != c.Name {
		changes = append(changes, fmt.Sprintf("rename %s to %s", old.Name, c.Name))
	}
	if logical.Of(old) != logical.Of(c) {
		changes = append(changes, fmt.Sprintf("retype %s from %s to %s", c.Name, logical.Of(old), logical.Of(c)))
	} else if old.PostgresType != c.PostgresType || old.PostgresModifier != c.PostgresModifier {
		changes = append(changes, "change the native type of "+c.Name)
	}
	if c.Required && !old.Required {
		changes = append(changes, "require "+c.Name)
	} else if old.Required && !c.Required {
		changes = append(changes, "allow null in "+c.Name)
	}
	return changes
}
