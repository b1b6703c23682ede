package infer

import (
	"bytes"
	"strconv"
	"time"

	"github.com/logplayer/logplayer/internal/row/column"
)

// numbers sums up those of one column.
type numbers struct {
	// notLong and notDouble mean that the type would change one of them, or that it is written as a fraction.
	notLong, notDouble bool
	// The most digits before and after the point.
	whole, scale int
}

func (n *numbers) add(number []byte) {
	if !n.notLong {
		_, err := strconv.ParseInt(string(number), 10, 64)
		n.notLong = err != nil
	}
	var buffer [32]byte
	digits, point := significant(buffer[:0], number)
	n.whole, n.scale = max(n.whole, point), max(n.scale, len(digits)-point)

	const exactDigits, exactExponent = 15, 300 // a double keeps any number within these
	if n.notDouble || len(digits) <= exactDigits && -exactExponent < point && point < exactExponent {
		return
	}
	f, err := strconv.ParseFloat(string(number), 64)
	kept, keptPoint := significant(nil, strconv.AppendFloat(nil, f, 'e', -1, 64))
	n.notDouble = err != nil || keptPoint != point || !bytes.Equal(kept, digits)
}

// significant appends a number's digits without the zeros around them. It also returns how many places after their
// start the point is.
func significant(digits, number []byte) (_ []byte, point int) {
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		exponent, _ := strconv.ParseInt(string(number[i+1:]), 10, 32) // out of range, it is the nearest that fits
		number, point = number[:i], int(exponent)
	}
	whole, fraction, _ := bytes.Cut(bytes.TrimPrefix(number, []byte("-")), []byte("."))
	digits = bytes.TrimLeft(append(append(digits, whole...), fraction...), "0")
	if len(digits) == 0 {
		return nil, 0
	}
	return bytes.TrimRight(digits, "0"), point + len(digits) - len(fraction)
}

// columnType gives a decimal all the digits that there are, since a column cannot be widened for a later file.
func (n *numbers) columnType() (_ column.Type, ok bool) {
	isWhole := n.scale == 0 && n.whole > 18 && n.whole <= column.MaxPrecision
	switch {
	case !n.notLong:
		return column.Type{Kind: column.Long}, true
	case !n.notDouble && !isWhole:
		return column.Type{Kind: column.Double}, true
	}
	return column.Type{Kind: column.Decimal, Precision: column.MaxPrecision, Scale: n.scale}, n.whole+n.scale <= column.MaxPrecision
}

// times sums up whether the strings of one column are all dates, or all timestamps of one kind.
type times struct {
	kind        column.Kind
	any         bool
	areRuledOut bool
}

func (t *times) add(checker timeChecker, text []byte) {
	kind, ok := checker.kindOf(text)
	t.areRuledOut = !ok || t.any && kind != t.kind
	t.kind, t.any = kind, true
}

func (t *times) columnType() column.Type {
	if t.areRuledOut {
		return stringType
	}
	return column.Type{Kind: t.kind}
}

// A timeChecker tries text on the code with which the log will read it.
type timeChecker map[column.Kind]*column.Vector

func newTimeChecker() timeChecker {
	checker := timeChecker{}
	for _, kind := range []column.Kind{column.Date, column.Timestamp, column.TimestampNTZ} {
		batch := column.NewBatch([]column.Field{{Name: "t", Type: column.Type{Kind: kind}}})
		batch.AddRow()
		checker[kind] = batch.Column("t")
	}
	return checker
}

func (c timeChecker) kindOf(text []byte) (kind column.Kind, ok bool) {
	switch {
	case len(text) == len(time.DateOnly):
		kind = column.Date
	case len(text) >= len(time.DateTime):
		afterSeconds := text[len(time.DateTime):]
		zone := bytes.TrimLeft(afterSeconds, ".,0123456789")
		if fraction := afterSeconds[:len(afterSeconds)-len(zone)]; len(bytes.TrimRight(fraction, "0")) > len(".000000") {
			return kind, false // a timestamp column would drop its nanoseconds
		}
		kind = column.Timestamp
		if len(zone) == 0 {
			kind = column.TimestampNTZ
		}
	default:
		return kind, false
	}
	return kind, text[4] == '-' && c[kind].SetText(0, text) == nil
}
