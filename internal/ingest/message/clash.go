package message

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A member is one of an object's own, with the place of its quoted name.
type member struct {
	from, to int
	value    jsontext.Value
}

// keepBoth makes way for the protocol's fields in an object that has one of their names, as it may if it has come this way
// before. The name always means what the protocol sent, so the object's member becomes NAME_2, or the next that is free.
// If both are equal, one is enough. It also returns the names that have made way.
func keepBoth(object []byte, fields []Field) (_ []byte, _ []Field, clashing []string) {
	if !mayClash(object, fields) {
		return object, fields, nil
	}
	members := membersOf(object)
	fields = slices.DeleteFunc(slices.Clone(fields), func(f Field) bool {
		m, has := members[f.Name]
		isEqual := has && bytes.Equal(m.value, f.JSON)
		if has && !isEqual {
			clashing = append(clashing, f.Name)
		}
		return isEqual
	})
	slices.SortFunc(clashing, func(a, b string) int { return members[b].from - members[a].from }) // so that no place moves before its turn
	for _, name := range clashing {
		number := 2
		for members[fmt.Sprint(name, "_", number)].value != nil {
			number++
		}
		object = slices.Concat(object[:members[name].from], fmt.Appendf(nil, `"%s_%d"`, name, number), object[members[name].to:])
	}
	return object, fields, clashing
}

func mayClash(object []byte, fields []Field) bool {
	return bytes.Contains(object, []byte(`\u00`)) || slices.ContainsFunc(fields, func(f Field) bool { return bytes.Contains(object, []byte(f.Name)) })
}

// membersOf stops at what is malformed, which the table's check refuses.
func membersOf(object []byte) map[string]member {
	members, decoder := map[string]member{}, jsontext.NewDecoder(bytes.NewBuffer(object))
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() == '"' {
		quoted, _ := decoder.ReadValue() // an error comes again with the next read
		m := member{to: int(decoder.InputOffset())}
		m.from = m.to - len(quoted)
		name, _ := jsontext.AppendUnquote(nil, quoted)
		m.value, err = decoder.ReadValue()
		if err == nil {
			members[string(name)] = m
		}
	}
	return members
}
