package formats

import (
	"encoding/binary"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

var (
	millis = format.TimeUnit{Value: &format.MilliSeconds{}}
	micros = format.TimeUnit{Value: &format.MicroSeconds{}}
)

// convertedTypes has the logical type for each annotation of older writers.
var convertedTypes = map[deprecated.ConvertedType]format.LogicalTypeValue{
	deprecated.UTF8: &format.StringType{}, deprecated.Enum: &format.EnumType{}, deprecated.Json: &format.JsonType{},
	deprecated.List: &format.ListType{}, deprecated.Map: &format.MapType{}, deprecated.MapKeyValue: &format.MapType{},
	deprecated.Date: &format.DateType{}, deprecated.TimeMillis: &format.TimeType{Unit: millis}, deprecated.TimeMicros: &format.TimeType{Unit: micros},
	deprecated.TimestampMillis: &format.TimestampType{IsAdjustedToUTC: true, Unit: millis},
	deprecated.TimestampMicros: &format.TimestampType{IsAdjustedToUTC: true, Unit: micros},
	deprecated.Int8:            &format.IntType{BitWidth: 8, IsSigned: true}, deprecated.Int16: &format.IntType{BitWidth: 16, IsSigned: true},
	deprecated.Uint8: &format.IntType{BitWidth: 8}, deprecated.Uint16: &format.IntType{BitWidth: 16},
	deprecated.Uint32: &format.IntType{BitWidth: 32}, deprecated.Uint64: &format.IntType{BitWidth: 64},
}

func logicalTypeOf(e *format.SchemaElement) format.LogicalTypeValue {
	switch converted, isSet := e.ConvertedType.Get(); {
	case e.LogicalType.Value != nil || !isSet:
		return e.LogicalType.Value
	case converted == deprecated.Decimal:
		return &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}
	default:
		return convertedTypes[converted]
	}
}

var parquetWidths = map[format.Type]int{format.Boolean: 1, format.Int32: 4, format.Int64: 8, format.Int96: 12, format.Float: 4, format.Double: 8}

func parquetTypeOf(e *format.SchemaElement, to destination) (column.Type, bytesSpeller) {
	switch e.Type.V {
	case format.Boolean:
		return typeOf(column.Boolean), spellBoolean
	case format.Int32:
		return parquetInteger(e, column.Integer, func(b []byte) int64 { return int64(int32(binary.LittleEndian.Uint32(b))) }, to)
	case format.Int64:
		return parquetInteger(e, column.Long, func(b []byte) int64 { return int64(binary.LittleEndian.Uint64(b)) }, to)
	case format.Int96:
		kind := column.Timestamp
		if to.is(column.TimestampNTZ) { // the type does not say which it is
			kind = column.TimestampNTZ
		}
		return typeOf(kind), func(out, b []byte) ([]byte, error) { return appendTimestamp(out, int96Time(b), kind), nil }
	case format.Float:
		return typeOf(column.Float), floatSpeller(to)
	case format.Double:
		return typeOf(column.Double), floatSpeller(to)
	}
	return parquetBytes(e, to)
}

// int96Time reads nanoseconds and a Julian day.
func int96Time(b []byte) time.Time {
	const julianDayOf1970 = 2440588
	days := int64(int32(binary.LittleEndian.Uint32(b[8:]))) - julianDayOf1970
	return time.Unix(days*column.SecondsPerDay, int64(binary.LittleEndian.Uint64(b)))
}

func tickOf(unit format.TimeUnit) time.Duration {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return time.Millisecond
	case *format.MicroSeconds:
		return time.Microsecond
	case *format.NanoSeconds:
		return time.Nanosecond
	}
	panic("a time has no known unit")
}

// An unsigned integer needs the next wider type.
var integerTypes = map[format.IntType]column.Type{
	{BitWidth: 8, IsSigned: true}: typeOf(column.Byte), {BitWidth: 16, IsSigned: true}: typeOf(column.Short),
	{BitWidth: 8}: typeOf(column.Short), {BitWidth: 16}: typeOf(column.Integer), {BitWidth: 32}: typeOf(column.Long), {BitWidth: 64}: decimalType(20, 0),
}

func parquetInteger(e *format.SchemaElement, kind column.Kind, read func([]byte) int64, to destination) (column.Type, bytesSpeller) {
	typ := typeOf(kind)
	switch l := logicalTypeOf(e).(type) {
	case *format.NullType:
		typ = jsonType
	case *format.DateType:
		return typeOf(column.Date), func(out, b []byte) ([]byte, error) { return appendDate(out, read(b)), nil }
	case *format.TimeType:
		tick := tickOf(l.Unit)
		return typeOf(column.String), func(out, b []byte) ([]byte, error) { return appendTimeOfDay(out, read(b), tick) }
	case *format.TimestampType:
		kind, tick := column.TimestampNTZ, tickOf(l.Unit)
		if l.IsAdjustedToUTC {
			kind = column.Timestamp
		}
		return typeOf(kind), func(out, b []byte) ([]byte, error) { return appendTimestamp(out, timeAt(read(b), tick), kind), nil }
	case *format.DecimalType:
		return decimalType(int(l.Precision), int(l.Scale)), func(out, b []byte) ([]byte, error) {
			return appendScaled(out, strconv.FormatInt(read(b), 10), int(l.Scale), to)
		}
	case *format.IntType:
		if other, ok := integerTypes[*l]; ok {
			typ = other
		}
		if !l.IsSigned {
			return typ, func(out, b []byte) ([]byte, error) {
				return strconv.AppendUint(out, uint64(read(b))&(1<<(8*len(b))-1), 10), nil
			}
		}
	}
	return typ, func(out, b []byte) ([]byte, error) { return strconv.AppendInt(out, read(b), 10), nil }
}

func parquetBytes(e *format.SchemaElement, to destination) (column.Type, bytesSpeller) {
	switch l := logicalTypeOf(e).(type) {
	case *format.StringType, *format.EnumType:
		return typeOf(column.String), textSpeller(to)
	case *format.JsonType:
		return jsonType, func(out, b []byte) ([]byte, error) {
			if to.is(column.String) || !jsontext.Value(b).IsValid() {
				return appendText(out, b)
			}
			return append(out, b...), nil
		}
	case *format.DecimalType:
		return decimalType(int(l.Precision), int(l.Scale)), func(out, b []byte) ([]byte, error) { return appendDecimal(out, b, int(l.Scale), to) }
	case *format.UUIDType:
		if !to.is(column.Binary) {
			return typeOf(column.String), spellUUID
		}
	case *format.Float16Type:
		return typeOf(column.Float), floatSpeller(to)
	}
	if converted, isSet := e.ConvertedType.Get(); isSet && converted == deprecated.Interval {
		return intervalType, spellInterval
	}
	return typeOf(column.Binary), func(out, b []byte) ([]byte, error) { return appendBinary(out, b, to) }
}
