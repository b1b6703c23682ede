package parquetfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/logplayer/logplayer/internal/row/column"
)

// An Extent is what a file has of one field.
type Extent struct {
	Path []string
	column.Type
	// Values counts those that are not null.
	Values int
	// Min and Max are an int64, a float64, or []byte for a decimal, string or binary. They are nil if
	// there are no values, and NaN if any value is.
	Min, Max any
}

// widen takes in a leaf's values. It does nothing to a nil extent.
func (e *Extent) widen(leaf *column.Leaf) {
	switch {
	case e == nil || leaf.Values() == 0:
	case e.Kind == column.Float:
		widen[float64](e, cast[float32](leaf.U32))
	case e.Kind == column.Double:
		widen[float64](e, cast[float64](leaf.U64))
	case e.Kind.Width() == 4:
		widen[int64](e, cast[int32](leaf.U32))
	case !e.Kind.HasBytes():
		widen[int64](e, cast[int64](leaf.U64))
	case e.Kind == column.Decimal:
		e.widenBytes(leaf, func(a, b []byte) int { return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b)) })
	default:
		e.widenBytes(leaf, bytes.Compare)
	}
}

func widen[Wide int64 | float64, T int32 | int64 | float32 | float64](e *Extent, values []T) {
	low, high := values[0], values[0]
	for _, v := range values {
		if within := low <= v && v <= high; !within { // seldom, and always for NaN
			low, high = min(low, v), max(high, v)
		}
	}
	if e.Min == nil {
		e.Min, e.Max = Wide(low), Wide(high)
	}
	e.Min, e.Max = min(e.Min.(Wide), Wide(low)), max(e.Max.(Wide), Wide(high))
}

func (e *Extent) widenBytes(leaf *column.Leaf, compare func(a, b []byte) int) {
	low, high := leaf.Bytes(0), leaf.Bytes(0)
	if e.Min != nil {
		low, high = e.Min.([]byte), e.Max.([]byte)
	}
	for i := range leaf.U64 {
		if v := leaf.Bytes(i); compare(v, low) < 0 {
			low = v
		} else if compare(v, high) > 0 {
			high = v
		}
	}
	e.Min, e.Max = append([]byte{}, low...), append([]byte{}, high...)
}

// maxBound is the longest that a footer has.
const maxBound = 1 << 10

// statistics are for the footer. They have both bounds or neither: none with a NaN, since Parquet
// leaves that out of them while engines sort it last.
func (e *Extent) statistics(c *schema.Column, rows int) metadata.EncodedStatistics {
	stats := metadata.EncodedStatistics{Signed: c.SortOrder() == schema.SortSIGNED && !e.Kind.HasBytes()}
	if low, high := e.bound(e.Min, math.Copysign(0, -1)), e.bound(e.Max, 0); low != nil && high != nil {
		stats.SetMin(low).SetMax(high)
	}
	return *stats.SetNullCount(int64(rows - e.Values))
}

// bound writes either zero of a float as the one given, as Parquet asks.
func (e *Extent) bound(value any, zero float64) []byte {
	var bits uint64
	switch v := value.(type) {
	case int64:
		bits = uint64(v)
		if e.Kind == column.Boolean {
			return []byte{byte(v)}
		}
	case float64:
		if v == 0 {
			v = zero
		}
		bits = math.Float64bits(v)
		if math.IsNaN(v) {
			return nil
		} else if e.Kind == column.Float {
			bits = uint64(math.Float32bits(float32(v)))
		}
	default:
		if text, _ := v.([]byte); len(text) <= maxBound {
			return text
		}
		return nil
	}
	return binary.LittleEndian.AppendUint64(nil, bits)[:e.Kind.Width()]
}
