package parquetfile

import (
	"bytes"
	"cmp"
	"slices"
	"unsafe"

	"github.com/logplayer/logplayer/internal/column"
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

func (e *Extent) add(leaf column.Leaf) {
	switch {
	case e.Kind == column.Float:
		widen[float64](e, cast[float32](leaf.U32))
	case e.Kind == column.Double:
		widen[float64](e, cast[float64](leaf.U64))
	case e.Kind.Width() == 4:
		widen[int64](e, cast[int32](leaf.U32))
	case !e.Kind.HasBytes():
		widen[int64](e, cast[int64](leaf.U64))
	case e.Kind == column.Decimal:
		e.widenBytes(leaf.Bytes, func(a, b []byte) int { return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b)) })
	default:
		e.widenBytes(leaf.Bytes, bytes.Compare)
	}
}

func widen[Wide int64 | float64, T int32 | int64 | float32 | float64](e *Extent, values []T) {
	if len(values) == 0 {
		return
	}
	low, high := values[0], values[0]
	for _, v := range values {
		if within := low <= v && v <= high; !within { // seldom, and always for NaN
			low, high = min(low, v), max(high, v)
		}
	}
	if e.Values == 0 {
		e.Min, e.Max = Wide(low), Wide(high)
	}
	e.Min, e.Max, e.Values = min(e.Min.(Wide), Wide(low)), max(e.Max.(Wide), Wide(high)), e.Values+len(values)
}

func (e *Extent) widenBytes(values [][]byte, compare func(a, b []byte) int) {
	if len(values) == 0 {
		return
	}
	low, high := values[0], values[0]
	if e.Values > 0 {
		low, high = e.Min.([]byte), e.Max.([]byte)
	}
	var last []byte
	for _, v := range values {
		if len(v) == len(last) && unsafe.SliceData(v) == unsafe.SliceData(last) { // as in a column of one value
			continue
		}
		if last = v; compare(v, low) < 0 {
			low = v
		} else if compare(v, high) > 0 {
			high = v
		}
	}
	e.Min, e.Max, e.Values = slices.Clone(low), slices.Clone(high), e.Values+len(values)
}
