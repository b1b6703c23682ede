package mysql

import (
	"bytes"
	"encoding/hex"
	"math"
	"net/netip"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"
)

// The log has a value in the text form that PostgreSQL gives its logical type, so every target reads one form.
// docs/mysql.md lists them.

// Selected returns what to select for a column, so that AppendSelected gets its exact value.
func (t Type) Selected(column string) string {
	switch t.Family() {
	case Float, Double: // which the server would round. Adding 0 would take the sign off a zero
		return Quote(column) + " * 1e0"
	case Bit:
		return "CAST(" + Quote(column) + " AS UNSIGNED)"
	}
	return Quote(column)
}

// AppendSelected appends the text form of a value that is not NULL. Text stays in the encoding in which it came.
func (t Type) AppendSelected(b []byte, v *wire.FieldValue) []byte {
	switch t.Family() {
	case Float:
		return AppendFloat(b, v.AsFloat64(), 32)
	case Double:
		return AppendFloat(b, v.AsFloat64(), 64)
	case Bit:
		return AppendBits(b, v.AsUint64(), t.Size)
	case Binary, Geometry:
		return AppendBinary(b, v.AsString())
	case Decimal:
		digits := v.AsString()
		for len(digits) > 1 && digits[0] == '0' && digits[1] != '.' { // as with zerofill
			digits = digits[1:]
		}
		return append(b, digits...)
	case Inet:
		if addr, err := netip.ParseAddr(string(v.AsString())); err == nil { // which the server shortens in a way of its own
			return addr.AppendTo(b)
		}
	case DateTime, Time:
		return TrimFraction(append(b, v.AsString()...), t.Size)
	case Timestamp:
		return append(TrimFraction(append(b, v.AsString()...), t.Size), "+00"...)
	}
	return AppendText(b, v)
}

// TrimFraction takes the zeros off a time that ends with so many digits of a fraction.
func TrimFraction(b []byte, digits int) []byte {
	if digits == 0 {
		return b
	}
	return bytes.TrimSuffix(bytes.TrimRight(b, "0"), []byte("."))
}

// AppendBinary appends \x and the bytes in hex.
func AppendBinary(b, value []byte) []byte { return hex.AppendEncode(append(b, `\x`...), value) }

// AppendBits appends a bit(1) as t or f, and any other as its binary digits.
func AppendBits(b []byte, bits uint64, size int) []byte {
	if size == 1 {
		return append(b, "ft"[bits&1])
	}
	digits := strconv.FormatUint(bits, 2)
	return append(append(b, strings.Repeat("0", max(size-len(digits), 0))...), digits...)
}

// AppendFloat appends the fewest digits that give the number back, with an exponent where PostgreSQL has one.
func AppendFloat(b []byte, f float64, bits int) []byte {
	plainBelow, plainFrom := 1e15, 1e-4
	if bits == 32 {
		plainBelow, plainFrom = 1e6, float64(float32(1e-4))
	}
	if size := math.Abs(f); size == 0 || plainFrom <= size && size < plainBelow {
		return strconv.AppendFloat(b, f, 'f', -1, bits)
	}
	return strconv.AppendFloat(b, f, 'e', -1, bits)
}
