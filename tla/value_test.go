//go:build tla

package tla

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Go values that stand for TLA+ values. Traces are written as modules, since the pinned TLC
// reads no JSON.
type (
	record map[string]any // also a function on strings
	tuple  []any
	set    []any
)

func format(value any) string {
	switch v := value.(type) {
	case int, uint64:
		return fmt.Sprint(v)
	case bool:
		return strings.ToUpper(strconv.FormatBool(v))
	case string:
		return strconv.Quote(v)
	case tuple:
		return "<<" + formatAll(v) + ">>"
	case set:
		return "{" + formatAll(v) + "}"
	case record:
		if len(v) == 0 {
			return "<<>>" // TLA+ has no other way to write an empty function
		}
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(v)) {
			fields = append(fields, name+" |-> "+format(v[name]))
		}
		return "[" + strings.Join(fields, ", ") + "]"
	}
	panic(fmt.Sprintf("%T has no TLA+ form", value))
}

func formatAll(values []any) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = format(v)
	}
	return strings.Join(texts, ", ")
}

// ordinals renames random ids to 1, 2, 3 in the order of their first use. Zero stays zero.
type ordinals map[uint64]int

func (o ordinals) of(id uint64) int {
	if id != 0 && o[id] == 0 {
		o[id] = len(o) + 1
	}
	return o[id]
}
