package parquetfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

// ColumnStats are a file's statistics for one primitive field.
type ColumnStats struct {
	Path []string
	column.Type
	// Values counts the values that are not null.
	Values int
	// Min and Max are an int64, a float64, or []byte for a decimal, string or binary. They are nil if
	// there are no values, and NaN if any value is.
	Min, Max any
}

// updateBounds extends Min and Max to cover a leaf's values. It does nothing if s is nil.
func (s *ColumnStats) updateBounds(leaf *column.Leaf) {
	switch {
	case s == nil || leaf.Values() == 0:
	case s.Kind == column.Float:
		updateNumberBounds[float64](s, cast[float32](leaf.U32))
	case s.Kind == column.Double:
		updateNumberBounds[float64](s, cast[float64](leaf.U64))
	case s.Kind.Width() == 4:
		updateNumberBounds[int64](s, cast[int32](leaf.U32))
	case !s.Kind.HasBytes():
		updateNumberBounds[int64](s, cast[int64](leaf.U64))
	case s.Kind == column.Decimal:
		s.updateByteBounds(leaf, func(a, b []byte) int { return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b)) })
	default:
		s.updateByteBounds(leaf, bytes.Compare)
	}
}

func updateNumberBounds[Wide int64 | float64, T int32 | int64 | float32 | float64](s *ColumnStats, values []T) {
	low, high := values[0], values[0]
	for _, v := range values {
		within := low <= v && v <= high
		if !within { // this is rare, except that it always holds for NaN
			low, high = min(low, v), max(high, v)
		}
	}
	if s.Min == nil {
		s.Min, s.Max = Wide(low), Wide(high)
	}
	s.Min, s.Max = min(s.Min.(Wide), Wide(low)), max(s.Max.(Wide), Wide(high))
}

func (s *ColumnStats) updateByteBounds(leaf *column.Leaf, compare func(a, b []byte) int) {
	low, high := leaf.Bytes(0), leaf.Bytes(0)
	if s.Min != nil {
		low, high = s.Min.([]byte), s.Max.([]byte)
	}
	for i := range leaf.U64 {
		if v := leaf.Bytes(i); compare(v, low) < 0 {
			low = v
		} else if compare(v, high) > 0 {
			high = v
		}
	}
	s.Min, s.Max = append([]byte{}, low...), append([]byte{}, high...)
}

// maxBound is the length of the longest bound that goes into a footer.
const maxBound = 1 << 10

// setFooterBounds sets both bounds or neither. A column with a NaN gets none, because Parquet leaves NaN
// out of its bounds while engines sort it last.
func (s *ColumnStats) setFooterBounds(footer *format.Statistics) {
	low, high := s.bound(s.Min, math.Copysign(0, -1)), s.bound(s.Max, 0)
	if low == nil || high == nil {
		return
	}
	footer.MinValue, footer.MaxValue = low, high
	if !s.Kind.HasBytes() && s.Kind != column.Boolean { // the fields that older readers know are for signed numbers
		footer.Min, footer.Max = low, high
	}
}

// bound encodes a value for the footer, or returns nil if it cannot be a bound. Parquet asks for -0 as a minimum
// and +0 as a maximum, so a float's zero is replaced by the given one.
func (s *ColumnStats) bound(value any, zero float64) []byte {
	var bits uint64
	switch v := value.(type) {
	case int64:
		bits = uint64(v)
		if s.Kind == column.Boolean {
			return []byte{byte(v)}
		}
	case float64:
		if v == 0 {
			v = zero
		}
		bits = math.Float64bits(v)
		if math.IsNaN(v) {
			return nil
		} else if s.Kind == column.Float {
			bits = uint64(math.Float32bits(float32(v)))
		}
	default:
		if text, _ := v.([]byte); len(text) <= maxBound {
			return text
		}
		return nil
	}
	return binary.LittleEndian.AppendUint64(nil, bits)[:s.Kind.Width()]
}
