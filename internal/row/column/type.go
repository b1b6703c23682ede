// Package column holds rows in memory by column, with the types of Delta tables.
//
// A [Batch] is laid out for decoders, which meet a record's fields in any order. A [Shredder] turns a batch
// into the values and levels that Parquet stores.
package column

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Kind is a type without its parameters.
type Kind uint8

// The kinds. Those before Struct are primitive.
const (
	Boolean Kind = iota
	Byte
	Short
	Integer
	Long
	Float
	Double
	Decimal
	String
	Binary
	Date
	Timestamp
	TimestampNTZ
	Struct
	Array
	Map
)

var kindNames = []string{
	"boolean", "byte", "short", "integer", "long", "float", "double", "decimal", "string", "binary",
	"date", "timestamp", "timestamp_ntz", "struct", "array", "map",
}

func (k Kind) String() string { return kindNames[k] }

// Nested reports whether the kind has fields.
func (k Kind) Nested() bool { return k >= Struct }

// Limits on a table's shape.
const (
	MaxPrecision = 38
	MaxDepth     = 20
	MaxFields    = 4096 // at all depths
)

// A Type is that of a column, or of a part of one.
type Type struct {
	Kind             Kind
	Precision, Scale int
	Unit             Unit
	// Zone is that of a timestamp's text which has no offset. Like a Unit, only a registered table's column has one.
	Zone *time.Location
	// JSON means that a String takes any JSON value, and holds its text.
	JSON     bool
	Required bool
	// Fields are a struct's fields, an array's element, or a map's key and value.
	Fields []Field
}

// A Field is a named type.
type Field struct {
	Name string
	Type
}

// StructOf returns the type of a struct.
func StructOf(fields ...Field) Type { return Type{Kind: Struct, Fields: fields} }

// ArrayOf returns the type of an array.
func ArrayOf(element Type) Type { return Type{Kind: Array, Fields: []Field{{"element", element}}} }

// MapOf returns the type of a map.
func MapOf(key, value Type) Type {
	key.Required = true
	return Type{Kind: Map, Fields: []Field{{"key", key}, {"value", value}}}
}

// Find returns the index of the field with a name, or -1.
func Find(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
}

// Has reports whether the kind occurs anywhere in the type.
func (t Type) Has(k Kind) bool {
	return t.Kind == k || slices.ContainsFunc(t.Fields, func(f Field) bool { return f.Has(k) })
}

const (
	notNull  = " not null"
	jsonName = "json"
)

// String returns the form that ParseType reads.
func (t Type) String() string {
	text := t.Kind.String()
	switch t.Kind {
	case String:
		if t.JSON {
			text = jsonName
		}
	case Decimal:
		text += fmt.Sprintf("(%d,%d)", t.Precision, t.Scale)
	case Struct:
		text += "<" + Format(t.Fields) + ">"
	case Array:
		text += "<" + t.Fields[0].String() + ">"
	case Map:
		text += "<" + strings.TrimSuffix(t.Fields[0].String(), notNull) + "," + t.Fields[1].String() + ">"
	}
	switch {
	case t.Unit != "" && t.Zone != nil:
		text += fmt.Sprintf("(%s,%v)", t.Unit, t.Zone)
	case t.Unit != "":
		text += "(" + string(t.Unit) + ")"
	case t.Zone != nil:
		text += "(" + t.Zone.String() + ")"
	}
	if t.Required {
		text += notNull
	}
	return text
}

// Format returns the form that ParseList reads.
func Format(fields []Field) string {
	items := make([]string, len(fields))
	for i, f := range fields {
		items[i] = Quote(f.Name) + ":" + f.String()
	}
	return strings.Join(items, ",")
}
