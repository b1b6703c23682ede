package parquetfile

import (
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/logplayer/logplayer/internal/row/column"
)

const (
	noID         = -1
	decimalBytes = 16
)

type primitive struct {
	physical parquet.Type
	logical  schema.LogicalType
}

var primitives = map[column.Kind]primitive{
	column.Boolean:      {parquet.Types.Boolean, schema.NoLogicalType{}},
	column.Byte:         {parquet.Types.Int32, schema.NewIntLogicalType(8, true)},
	column.Short:        {parquet.Types.Int32, schema.NewIntLogicalType(16, true)},
	column.Integer:      {parquet.Types.Int32, schema.NoLogicalType{}},
	column.Long:         {parquet.Types.Int64, schema.NoLogicalType{}},
	column.Float:        {parquet.Types.Float, schema.NoLogicalType{}},
	column.Double:       {parquet.Types.Double, schema.NoLogicalType{}},
	column.String:       {parquet.Types.ByteArray, schema.StringLogicalType{}},
	column.Binary:       {parquet.Types.ByteArray, schema.NoLogicalType{}},
	column.Date:         {parquet.Types.Int32, schema.DateLogicalType{}},
	column.Timestamp:    {parquet.Types.Int64, schema.NewTimestampLogicalType(true, schema.TimeUnitMicros)},
	column.TimestampNTZ: {parquet.Types.Int64, schema.NewTimestampLogicalType(false, schema.TimeUnitMicros)},
}

// nodeOf panics only for a type that package column cannot make.
func nodeOf(f column.Field) schema.Node {
	repetition := parquet.Repetitions.Optional
	if f.Required {
		repetition = parquet.Repetitions.Required
	}
	var children schema.FieldList
	for _, child := range f.Fields {
		children = append(children, nodeOf(child))
	}
	repeated := func(name string, logical schema.LogicalType) schema.Node {
		items := schema.Must(schema.NewGroupNode(name, parquet.Repetitions.Repeated, children, noID))
		return schema.Must(schema.NewGroupNodeLogical(f.Name, repetition, schema.FieldList{items}, logical, noID))
	}
	switch f.Kind {
	case column.Struct:
		return schema.Must(schema.NewGroupNode(f.Name, repetition, children, noID))
	case column.Array:
		return repeated("list", schema.ListLogicalType{})
	case column.Map:
		return repeated("key_value", schema.MapLogicalType{})
	case column.Decimal:
		logical := schema.NewDecimalLogicalType(int32(f.Precision), int32(f.Scale))
		return schema.Must(schema.NewPrimitiveNodeLogical(f.Name, repetition, logical, parquet.Types.FixedLenByteArray, decimalBytes, noID))
	}
	return schema.Must(schema.NewPrimitiveNodeLogical(f.Name, repetition, primitives[f.Kind].logical, primitives[f.Kind].physical, -1, noID))
}

func rootOf(nodes schema.FieldList) *schema.GroupNode {
	return schema.MustGroup(schema.NewGroupNode("schema", parquet.Repetitions.Required, nodes, noID))
}

// typeOf undoes nodeOf for a leaf.
func typeOf(c *schema.Column) column.Type {
	if decimal, ok := c.LogicalType().(schema.DecimalLogicalType); ok {
		return column.Type{Kind: column.Decimal, Precision: int(decimal.Precision()), Scale: int(decimal.Scale())}
	}
	for kind, p := range primitives {
		if p.physical == c.PhysicalType() && p.logical.Equals(c.LogicalType()) {
			return column.Type{Kind: kind}
		}
	}
	return column.Type{Kind: column.Binary} // of which nothing is assumed
}
