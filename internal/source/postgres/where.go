package postgres

import (
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/connector/choose"
)

// parserOf returns what a value is in a `where`: a boolean, a number, or else its text form.
func parserOf(a attribute) func(string) any {
	switch a.Native.Base {
	case "boolean":
		return choose.AsBoolean
	case "smallint", "integer", "bigint":
		return choose.AsInteger
	case "real", "double precision", "numeric":
		return choose.AsFloat
	case "character", "bpchar":
		return func(text string) any { return strings.TrimRight(text, " ") }
	}
	return choose.AsText
}

// newCondition returns nil for a table that has no `where`.
func (t tableState) newCondition(columns []attribute) (*choose.Condition, error) {
	if t.filter.Where == "" {
		return nil, nil
	}
	var inputs []choose.Input
	numbers := t.tested()
	for i, name := range t.filter.WhereColumns() {
		in := choose.Input{Name: name, Place: slices.IndexFunc(columns, func(a attribute) bool { return a.Number == numbers[i] })}
		if in.Place >= 0 {
			in.Parse = parserOf(columns[in.Place])
		}
		inputs = append(inputs, in)
	}
	return choose.NewCondition(t.filter.Where, inputs)
}
