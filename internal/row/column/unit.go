package column

import (
	"fmt"
	"math/big"
	"strconv"
)

// A Unit says what a number counts since 1970, when a record gives a number for a date or a timestamp. Only a
// registered table's columns have units. A Delta table's do not.
type Unit string

// The units. The zero Unit is that of a column which declares none.
const (
	Days         Unit = "days"
	Seconds      Unit = "s"
	Milliseconds Unit = "ms"
	Microseconds Unit = "us"
	Nanoseconds  Unit = "ns"
)

var nanosecondsIn = map[Unit]int64{Seconds: 1e9, Milliseconds: 1e6, Microseconds: 1e3, Nanoseconds: 1}

// IsTime reports whether the kind is a date or a timestamp.
func (k Kind) IsTime() bool { return k == Date || k == Timestamp || k == TimestampNTZ }

func (k Kind) takes(u Unit) bool {
	if k == Date {
		return u == Days
	}
	return nanosecondsIn[u] != 0
}

// UnitChoices lists the types that declare a unit for a date or a timestamp.
func (k Kind) UnitChoices() string {
	if k == Date {
		return "date(days)"
	}
	return fmt.Sprintf("%v(s), %[1]v(ms), %[1]v(us) or %[1]v(ns)", k)
}

// SetCount is SetInteger for a number in the vector's unit, if that has one.
func (v *Vector) SetCount(slot int, n int64) error {
	var factor int64
	switch v.Unit {
	case Seconds:
		factor = 1e6
	case Milliseconds:
		factor = 1e3
	case Nanoseconds:
		micros := n / 1e3
		if n%1e3 < 0 { // a time before 1970 is cut towards the past, as its text would be
			micros--
		}
		return v.SetInteger(slot, micros)
	default:
		return v.SetInteger(slot, n)
	}
	if n*factor/factor != n {
		return v.OutOfRange()
	}
	return v.SetInteger(slot, n*factor)
}

// SetCountText is SetCount for the text of a number. For a timestamp it may have a fraction, of which
// the digits past a microsecond are dropped.
func (v *Vector) SetCountText(slot int, text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err == nil {
		return v.SetCount(slot, n)
	}
	exact := Type{Kind: v.Kind, Precision: MaxPrecision, Scale: 18}
	if v.Kind == Date {
		exact.Scale = 0
	}
	high, low, err := parseDecimal(string(text), exact)
	if err != nil {
		return err
	}
	count := new(big.Int).Lsh(big.NewInt(int64(high)), 64)
	count.Add(count, new(big.Int).SetUint64(low))
	if v.Kind != Date {
		count.Mul(count, big.NewInt(nanosecondsIn[v.Unit]))
		count.Div(count, big.NewInt(1e18)) // the scale
		count.Div(count, big.NewInt(nanosecondsIn[Microseconds]))
	}
	if !count.IsInt64() {
		return v.OutOfRange()
	}
	return v.SetInteger(slot, count.Int64())
}
