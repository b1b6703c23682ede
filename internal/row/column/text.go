package column

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// Other engines read times from the year 1 to 9999.
const (
	MinSeconds    = -62135596800
	MaxSeconds    = 253402300799
	SecondsPerDay = 24 * 60 * 60
)

// SetInteger stores a whole number in a slot of an integer, a date (as days) or a timestamp (as microseconds).
func (v *Vector) SetInteger(slot int, n int64) error {
	var low, high int64 = math.MinInt64, math.MaxInt64
	switch v.Kind {
	case Byte:
		low, high = math.MinInt8, math.MaxInt8
	case Short:
		low, high = math.MinInt16, math.MaxInt16
	case Integer:
		low, high = math.MinInt32, math.MaxInt32
	case Date:
		low, high = MinSeconds/SecondsPerDay, MaxSeconds/SecondsPerDay
	case Timestamp, TimestampNTZ:
		low, high = MinSeconds*1e6, (MaxSeconds+1)*1e6-1
	}
	switch {
	case n < low || n > high:
		return v.OutOfRange()
	case v.Kind.Width() == 4:
		v.U32[slot] = uint32(n)
	default:
		v.U64[slot] = uint64(n)
	}
	v.State[slot] = Set
	return nil
}

// OutOfRange returns the error for a value of the right sort that the type cannot hold.
func (t Type) OutOfRange() error {
	if t.Kind.IsTime() {
		return errors.New("it is outside the years 1 to 9999")
	}
	return fmt.Errorf("it is out of range for %v", t.optional())
}

// SetText stores a number, date or timestamp from its text. Digits past a microsecond are dropped,
// and a float is rounded; nothing else is.
func (v *Vector) SetText(slot int, data []byte) error {
	text := unsafe.String(unsafe.SliceData(data), len(data)) // safe, because no error keeps a reference to it
	switch v.Kind {
	case Date, Timestamp, TimestampNTZ:
		return v.setTime(slot, text)
	case Float, Double:
		return v.setFloat(slot, text)
	case Decimal:
		high, low, err := parseDecimal(text, v.Type)
		if err == nil {
			v.SetDecimal(slot, high, low)
		}
		return err
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil { // perhaps 1.0 or 1e3
		high, low, err := parseDecimal(text, Type{Kind: v.Kind, Precision: MaxPrecision})
		n = int64(low)
		if err != nil {
			return err
		} else if int64(high) != n>>63 {
			return v.OutOfRange()
		}
	}
	return v.SetInteger(slot, n)
}

// SetDecimal stores the two halves of a decimal's unscaled value.
func (v *Vector) SetDecimal(slot int, high, low uint64) {
	var value [16]byte
	binary.BigEndian.PutUint64(value[:], high)
	binary.BigEndian.PutUint64(value[8:], low)
	v.SetBytes(slot, value[:])
	v.State[slot] = Set
}

func (v *Vector) setFloat(slot int, text string) error {
	f, err := strconv.ParseFloat(text, 8*v.Kind.Width())
	switch {
	case err != nil:
		return v.OutOfRange()
	case v.Kind == Float:
		v.U32[slot] = math.Float32bits(float32(f))
	default:
		v.U64[slot] = math.Float64bits(f)
	}
	v.State[slot] = Set
	return nil
}

// parseDecimal returns a number times ten to the type's scale, as 128 bits.
func parseDecimal(text string, t Type) (high, low uint64, err error) {
	number, negative := strings.CutPrefix(text, "-")
	shift := t.Scale
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		var exponent int64
		exponent, err = strconv.ParseInt(number[i+1:], 10, 32)
		number, shift = number[:i], shift+int(exponent)
	}
	whole, fraction, _ := strings.Cut(number, ".")
	if err != nil || whole == "" || strings.Trim(whole, "0123456789") != "" || strings.Trim(fraction, "0123456789") != "" {
		return 0, 0, fmt.Errorf("expected a number, not %.40q", text)
	}
	whole, fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	shift -= len(fraction)
	if fraction == "" {
		trimmed := strings.TrimRight(whole, "0")
		whole, shift = trimmed, shift+len(whole)-len(trimmed)
	} else if whole == "" {
		fraction = strings.TrimLeft(fraction, "0")
	}
	switch digits := len(whole) + len(fraction); {
	case digits == 0:
		return 0, 0, nil
	case shift < 0:
		return 0, 0, fmt.Errorf("%.40s has more digits after the point than %v keeps", text, t.optional())
	case digits+shift > t.Precision:
		return 0, 0, t.OutOfRange()
	}
	for _, part := range [...]string{whole, fraction, zeros[:shift]} {
		for _, digit := range []byte(part) {
			over, product := bits.Mul64(low, 10)
			sum, carry := bits.Add64(product, uint64(digit-'0'), 0)
			high, low = high*10+over+carry, sum
		}
	}
	if negative {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high = -high - borrow
	}
	return high, low, nil
}

var zeros = strings.Repeat("0", MaxPrecision)

// FormatDecimal writes a decimal, which is big-endian in two's complement.
func FormatDecimal(value []byte, scale int) string {
	n := new(big.Int)
	setSigned(n, value)
	return new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
}

// Text writes the value in a slot of a primitive kind, as Delta does for a partition.
func (v *Vector) Text(slot int) string {
	number, data := v.at(slot)
	switch v.Kind {
	case Boolean:
		return strconv.FormatBool(number != 0)
	case Byte, Short, Integer:
		return strconv.Itoa(int(int32(number)))
	case Long:
		return strconv.FormatInt(int64(number), 10)
	case Float:
		return strconv.FormatFloat(float64(math.Float32frombits(uint32(number))), 'g', -1, 32)
	case Double:
		return strconv.FormatFloat(math.Float64frombits(number), 'g', -1, 64)
	case Decimal:
		return FormatDecimal(data, v.Scale)
	case Date:
		return time.Unix(int64(int32(number))*SecondsPerDay, 0).UTC().Format(time.DateOnly)
	case Timestamp:
		return time.UnixMicro(int64(number)).UTC().Format("2006-01-02T15:04:05.000000Z")
	case TimestampNTZ:
		return time.UnixMicro(int64(number)).UTC().Format(time.DateTime + ".000000")
	}
	return string(data)
}
