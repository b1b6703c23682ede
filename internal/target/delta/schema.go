package delta

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
)

// A node is a nested type in a schemaString. A primitive type is just a JSON string.
type node struct {
	Type              string         `json:"type"`
	Fields            []nodeField    `json:"fields,omitzero"`
	ElementType       jsontext.Value `json:"elementType,omitzero"`
	ContainsNull      *bool          `json:"containsNull,omitzero"`
	KeyType           jsontext.Value `json:"keyType,omitzero"`
	ValueType         jsontext.Value `json:"valueType,omitzero"`
	ValueContainsNull *bool          `json:"valueContainsNull,omitzero"`
}

type nodeField struct {
	Name     string                    `json:"name"`
	Type     jsontext.Value            `json:"type"`
	Nullable bool                      `json:"nullable"`
	Metadata map[string]jsontext.Value `json:"metadata"`
}

func parseType(text jsontext.Value, nullable *bool) (t column.Type, err error) {
	var name string
	var n node
	switch {
	case json.Unmarshal(text, &name) == nil:
		t, err = column.ParseType(name)
		if err != nil {
			err = fmt.Errorf("has the type %.40s, which LogPlayer does not implement", name)
		}
	case json.Unmarshal(text, &n) == nil && n.Type == "struct":
		t, err = parseStruct(n.Fields)
	case n.Type == "array":
		t, err = parseType(n.ElementType, n.ContainsNull)
		t = column.ArrayOf(t)
	case n.Type == "map":
		var key column.Type
		key, err = parseType(n.KeyType, nil)
		if err == nil {
			t, err = parseType(n.ValueType, n.ValueContainsNull)
		}
		t = column.MapOf(key, t)
	default:
		err = fmt.Errorf("has the type %.60s, which LogPlayer does not implement", text)
	}
	t.Required = nullable != nil && !*nullable
	return t, err
}

func parseStruct(fields []nodeField) (column.Type, error) {
	t := column.StructOf()
	for _, f := range fields {
		inner, err := parseType(f.Type, &f.Nullable)
		if f.Metadata["delta.invariants"] != nil {
			err = fmt.Errorf("has an invariant, %w", errUnimplemented)
		}
		if limited := f.Metadata["__CHAR_VARCHAR_TYPE_STRING"]; limited != nil {
			err = problem.Errorf("is %.40s, %w", limited, errUnimplemented).Fix("Make it a string")
		}
		if err != nil {
			return t, fmt.Errorf("has a column %q that %w", f.Name, err)
		}
		t.Fields = append(t.Fields, column.Field{Name: f.Name, Type: inner})
	}
	return t, nil
}

// encodeType encodes a type that extends an old one, and keeps the metadata of the old type's fields.
func encodeType(t column.Type, old jsontext.Value) jsontext.Value {
	var was node
	_ = json.Unmarshal(old, &was) // a new type has no old one
	n := node{Type: t.Kind.String()}
	switch t.Kind {
	case column.Struct:
		for i, f := range t.Fields {
			var field nodeField
			if i < len(was.Fields) {
				field = was.Fields[i]
			}
			n.Fields = append(n.Fields, nodeField{f.Name, encodeType(f.Type, field.Type), !f.Required, field.Metadata})
		}
	case column.Array:
		n.ElementType, n.ContainsNull = encodeType(t.Fields[0].Type, was.ElementType), new(!t.Fields[0].Required)
	case column.Map:
		n.KeyType = encodeType(t.Fields[0].Type, was.KeyType)
		n.ValueType, n.ValueContainsNull = encodeType(t.Fields[1].Type, was.ValueType), new(!t.Fields[1].Required)
	default:
		t.Required = false
		return mustMarshal(t.String())
	}
	return mustMarshal(n)
}

// mustMarshal is for values that cannot fail to encode, because they hold only UTF-8 text and finite numbers.
func mustMarshal(v any) []byte {
	text, err := json.Marshal(v, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return text
}
