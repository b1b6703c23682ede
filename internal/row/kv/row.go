package kv

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/span"
)

// A member is one column of a row, with its value as JSON.
type member struct {
	name  string
	value []byte
}

var errNotRow = errors.New("it is not a JSON object")

func membersOf(row []byte) (members []member, err error) {
	d := jsontext.NewDecoder(bytes.NewBuffer(row)) // which it reads in place
	if token, err := d.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errNotRow
	}
	for d.PeekKind() != '}' {
		token, err := d.ReadToken()
		if err != nil {
			return nil, errNotRow
		}
		name := token.String()
		value, err := d.ReadValue()
		if err != nil {
			return nil, errNotRow
		}
		end := int(d.InputOffset())
		members = append(members, member{name, row[end-len(value) : end]})
	}
	return members, nil
}

func byName(row []byte) (map[string][]byte, error) {
	members, err := membersOf(row)
	values := make(map[string][]byte, len(members))
	for _, m := range members {
		values[m.name] = m.value
	}
	return values, err
}

func quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text) // names and labels are UTF-8
	return quoted
}

func rowOf(members []member) []byte {
	row := []byte{'{'}
	for i, m := range members {
		if i > 0 {
			row = append(row, ',')
		}
		row = append(append(append(row, quote(m.name)...), ':'), m.value...)
	}
	return append(row, '}')
}

// Merge lays a partial row over another. The result is spelled as the source would have spelled the whole row.
func Merge(stored, partial []byte) ([]byte, error) {
	members, err := membersOf(stored)
	if err != nil {
		return nil, fmt.Errorf("the stored row: %w", err)
	}
	changes, err := membersOf(partial)
	if err != nil {
		return nil, fmt.Errorf("the partial row: %w", err)
	}
	places := make(map[string]int, len(members))
	for i, m := range members {
		places[m.name] = i
	}
	for _, change := range changes {
		if i, ok := places[change.name]; ok {
			members[i] = change
		} else {
			members = append(members, change)
		}
	}
	return rowOf(members), nil
}

// Alter is shard.AlterRow.
func Alter(a span.Alteration, after span.Schema) (func([]byte) ([]byte, error), error) {
	columns := after.Columns()
	sources := make([]string, len(columns)) // the name that each had, or ""
	same := len(a.Relabels) == 0 && len(columns) == len(a.Before.Columns())
	for i, c := range columns {
		old, _ := a.Previous(c)
		sources[i] = old.Name
		same = same && old.Name == c.Name
	}
	if same {
		return nil, nil
	}
	defaults, err := byName(a.Defaults)
	if err != nil && a.Defaults != nil {
		return nil, fmt.Errorf("the defaults of an alter: %w", err)
	}
	return func(row []byte) ([]byte, error) {
		old, err := byName(row)
		members := make([]member, len(columns))
		for i, c := range columns {
			value := defaults[c.Name]
			if sources[i] != "" {
				value = relabel(old[sources[i]], c.Name, a.Relabels)
			}
			if value == nil {
				value = []byte("null")
			}
			members[i] = member{c.Name, value}
		}
		return rowOf(members), err
	}, nil
}

func relabel(value []byte, column string, relabels []span.Relabel) []byte {
	for _, r := range relabels {
		if r.Column == column && bytes.Equal(value, quote(r.From)) {
			value = quote(r.To)
		}
	}
	return value
}
