package parquetfile

import (
	"errors"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

const (
	decimalBytes = 16
	// maxSchemaDepth lets every level fit in a byte.
	maxSchemaDepth = 255
)

// primitives has the schema element of each primitive kind except Decimal, which has parameters.
// Older readers know only converted types, so each logical type comes with one where that exists.
var primitives = map[column.Kind]format.SchemaElement{
	column.Boolean:   physical(format.Boolean),
	column.Byte:      annotate(physical(format.Int32), &format.IntType{BitWidth: 8, IsSigned: true}, deprecated.Int8),
	column.Short:     annotate(physical(format.Int32), &format.IntType{BitWidth: 16, IsSigned: true}, deprecated.Int16),
	column.Integer:   physical(format.Int32),
	column.Long:      physical(format.Int64),
	column.Float:     physical(format.Float),
	column.Double:    physical(format.Double),
	column.String:    annotate(physical(format.ByteArray), &format.StringType{}, deprecated.UTF8),
	column.Binary:    physical(format.ByteArray),
	column.Date:      annotate(physical(format.Int32), &format.DateType{}, deprecated.Date),
	column.Timestamp: annotate(physical(format.Int64), &format.TimestampType{IsAdjustedToUTC: true, Unit: micros}, deprecated.TimestampMicros),

	column.TimestampNTZ: {Type: thrift.New(format.Int64), LogicalType: format.LogicalType{Value: &format.TimestampType{Unit: micros}}},
}

var micros = format.TimeUnit{Value: &format.MicroSeconds{}}

func physical(t format.Type) format.SchemaElement { return format.SchemaElement{Type: thrift.New(t)} }

func group(name string, repetition format.FieldRepetitionType, children int) format.SchemaElement {
	return format.SchemaElement{Name: name, RepetitionType: thrift.New(repetition), NumChildren: thrift.New(int32(children))}
}

func annotate(e format.SchemaElement, logical format.LogicalTypeValue, converted deprecated.ConvertedType) format.SchemaElement {
	e.LogicalType.Value = logical
	e.ConvertedType.Set(converted)
	return e
}

// schemaOf returns a footer's schema, which is a tree in depth-first order.
func schemaOf(fields []column.Field) []format.SchemaElement {
	schema := []format.SchemaElement{group("schema", format.Required, len(fields))}
	for _, f := range fields {
		schema = appendField(schema, f)
	}
	return schema
}

func appendField(schema []format.SchemaElement, f column.Field) []format.SchemaElement {
	repetition := format.Optional
	if f.Required {
		repetition = format.Required
	}
	switch f.Kind {
	case column.Struct:
		schema = append(schema, group(f.Name, repetition, len(f.Fields)))
	case column.Array:
		outer := annotate(group(f.Name, repetition, 1), &format.ListType{}, deprecated.List)
		schema = append(schema, outer, group("list", format.Repeated, 1))
	case column.Map:
		outer := annotate(group(f.Name, repetition, 1), &format.MapType{}, deprecated.Map)
		schema = append(schema, outer, group("key_value", format.Repeated, 2))
	default:
		e := primitiveOf(f.Type)
		e.Name = f.Name
		e.RepetitionType.Set(repetition)
		schema = append(schema, e)
	}
	for _, child := range f.Fields {
		schema = appendField(schema, child)
	}
	return schema
}

func primitiveOf(t column.Type) format.SchemaElement {
	if t.Kind != column.Decimal {
		return primitives[t.Kind]
	}
	decimal := &format.DecimalType{Precision: int32(t.Precision), Scale: int32(t.Scale)}
	e := annotate(physical(format.FixedLenByteArray), decimal, deprecated.Decimal)
	e.TypeLength.Set(decimalBytes)
	e.Precision.Set(decimal.Precision)
	e.Scale.Set(decimal.Scale)
	return e
}

// A leafColumn is a primitive field of a schema. Each row group has one column chunk for it.
type leafColumn struct {
	element        *format.SchemaElement
	path           []string
	elements       []*format.SchemaElement // one for each name of the path
	maxDef, maxRep uint8                   // the highest definition and repetition levels
}

func (c *leafColumn) physicalType() format.Type { return c.element.Type.V }
func (c *leafColumn) name() string              { return strings.Join(c.path, ".") }

// columnType is the inverse of primitiveOf. Any other type counts as Binary, about which nothing is assumed.
func (c *leafColumn) columnType() column.Type {
	logical := &c.element.LogicalType
	if decimal, ok := logical.Value.(*format.DecimalType); ok {
		return column.Type{Kind: column.Decimal, Precision: int(decimal.Precision), Scale: int(decimal.Scale)}
	}
	if integer, ok := logical.Value.(*format.IntType); ok && integer.IsSigned && integer.BitWidth >= 32 {
		logical = new(format.LogicalType) // the physical type alone means the same
	}
	for kind, e := range primitives {
		if e.Type.V == c.physicalType() && e.LogicalType.String() == logical.String() {
			return column.Type{Kind: kind}
		}
	}
	return column.Type{Kind: column.Binary}
}

var errBadSchema = errors.New("the Parquet file's schema is damaged")

// leafColumns returns the leaves of a schema in the order of their chunks. They point into the schema.
func leafColumns(schema []format.SchemaElement) ([]leafColumn, error) {
	if len(schema) == 0 {
		return nil, errBadSchema
	}
	var leaves []leafColumn
	next := 1
	var walk func(parent leafColumn) bool
	walk = func(parent leafColumn) bool {
		for range parent.element.NumChildren.V {
			if next == len(schema) || len(parent.path) == maxSchemaDepth {
				return false
			}
			c := parent
			c.element = &schema[next]
			c.path = append(slices.Clip(parent.path), c.element.Name)
			c.elements = append(slices.Clip(parent.elements), c.element)
			next++
			if c.element.RepetitionType.V != format.Required {
				c.maxDef++
			}
			if c.element.RepetitionType.V == format.Repeated {
				c.maxRep++
			}
			if c.element.Type.Valid && c.element.NumChildren.V == 0 {
				leaves = append(leaves, c)
			} else if !walk(c) {
				return false
			}
		}
		return true
	}
	if !walk(leafColumn{element: &schema[0]}) || next < len(schema) {
		return nil, errBadSchema
	}
	return leaves, nil
}
