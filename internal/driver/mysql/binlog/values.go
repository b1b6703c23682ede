package binlog

import (
	"bytes"
	"cmp"
	"math"
	"net/netip"
	"strconv"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/logplayer/logplayer/internal/driver/mysql"
)

// AppendValue appends the text form of a cell, as mysql.Type's AppendSelected does for a selected value. The column must
// hold the type. Text and labels stay in their character set.
func (c *Column) AppendValue(b, cell []byte, t *mysql.Type) ([]byte, error) {
	switch c.code {
	case wire.MYSQL_TYPE_TINY, wire.MYSQL_TYPE_SHORT, wire.MYSQL_TYPE_INT24, wire.MYSQL_TYPE_LONG, wire.MYSQL_TYPE_LONGLONG:
		if t.IsUnsigned {
			return strconv.AppendUint(b, littleEndian(cell), 10), nil
		}
		unused := 64 - 8*len(cell)
		return strconv.AppendInt(b, int64(littleEndian(cell)<<unused)>>unused, 10), nil
	case wire.MYSQL_TYPE_YEAR:
		if cell[0] == 0 {
			return append(b, '0'), nil
		}
		return strconv.AppendUint(b, 1900+uint64(cell[0]), 10), nil
	case wire.MYSQL_TYPE_NEWDECIMAL:
		return appendDecimal(b, cell, c.digits, c.scale), nil
	case wire.MYSQL_TYPE_FLOAT:
		return mysql.AppendFloat(b, float64(math.Float32frombits(uint32(littleEndian(cell)))), 32), nil
	case wire.MYSQL_TYPE_DOUBLE:
		return mysql.AppendFloat(b, math.Float64frombits(littleEndian(cell)), 64), nil
	case wire.MYSQL_TYPE_BIT:
		return mysql.AppendBits(b, bigEndian(cell), c.digits), nil
	case wire.MYSQL_TYPE_DATE:
		n := littleEndian(cell)
		return appendDate(b, n>>9, n>>5&15, n&31), nil
	case wire.MYSQL_TYPE_DATETIME2:
		b = appendPackedDateTime(b, bigEndian(cell[:5])&^(1<<39))
		return c.appendFraction(b, bigEndian(cell[5:])), nil
	case wire.MYSQL_TYPE_TIMESTAMP2:
		if seconds := bigEndian(cell[:4]); seconds == 0 && bigEndian(cell[4:]) == 0 {
			b = appendPackedDateTime(b, 0)
		} else {
			b = appendSeconds(b, seconds)
		}
		return append(c.appendFraction(b, bigEndian(cell[4:])), "+00"...), nil
	case wire.MYSQL_TYPE_TIME2:
		n := int64(bigEndian(cell)) - 1<<(8*len(cell)-1)
		if n < 0 {
			b, n = append(b, '-'), -n
		}
		fractionBits := 8 * (len(cell) - 3)
		return c.appendFraction(appendPackedTime(b, uint64(n>>fractionBits)), uint64(n&(1<<fractionBits-1))), nil
	case wire.MYSQL_TYPE_JSON:
		return appendJSON(b, cell)
	case wire.MYSQL_TYPE_ENUM, wire.MYSQL_TYPE_SET:
		return c.appendLabels(b, littleEndian(cell))
	}
	return appendString(b, cell, t), nil
}

// appendString puts back the zeros that the binlog takes off the end of a value of a fixed size.
func appendString(b, cell []byte, t *mysql.Type) []byte {
	var fixed [16]byte
	copy(fixed[:], cell)
	switch t.Name {
	case "binary":
		return append(mysql.AppendBinary(b, cell), bytes.Repeat([]byte("00"), max(t.Size-len(cell), 0))...)
	case "uuid":
		return append(b, uuid.UUID(fixed).String()...)
	case "inet4":
		return netip.AddrFrom4([4]byte(fixed[:])).AppendTo(b)
	case "inet6":
		return netip.AddrFrom16(fixed).AppendTo(b)
	}
	if t.Family() == mysql.Text {
		return append(b, cell...)
	}
	return mysql.AppendBinary(b, cell)
}

// appendLabels gives an enum's number 0, which stands for a value that it lacks, as no text.
func (c *Column) appendLabels(b []byte, n uint64) ([]byte, error) {
	if c.code == wire.MYSQL_TYPE_ENUM {
		if n > uint64(len(c.Labels)) {
			return b, errMalformed
		} else if n > 0 {
			b = append(b, c.Labels[n-1]...)
		}
		return b, nil
	}
	start := len(b)
	for i, label := range c.Labels {
		if n&(1<<i) == 0 {
			continue
		}
		if len(b) > start {
			b = append(b, cmp.Or(c.Comma, ",")...)
		}
		b = append(b, label...)
	}
	return b, nil
}

// appendDigits appends a number with zeros before it, up to a width.
func appendDigits(b []byte, n uint64, width int) []byte {
	if width == 2 && n < 100 {
		return append(b, byte('0'+n/10), byte('0'+n%10))
	}
	for limit := uint64(10); width > 1; width, limit = width-1, limit*10 {
		if n < limit {
			b = append(b, '0')
		}
	}
	return strconv.AppendUint(b, n, 10)
}

func appendDate(b []byte, year, month, day uint64) []byte {
	return appendDigits(append(appendDigits(append(appendDigits(b, year, 4), '-'), month, 2), '-'), day, 2)
}

func appendPackedDate(b []byte, n uint64) []byte { return appendDate(b, n>>22/13, n>>22%13, n>>17&31) }

func appendPackedDateTime(b []byte, n uint64) []byte {
	return appendPackedTime(append(appendPackedDate(b, n), ' '), n&(1<<17-1))
}

func appendPackedTime(b []byte, n uint64) []byte { return appendTime(b, n>>12, n>>6&63, n&63) }

func appendTime(b []byte, hour, minute, second uint64) []byte {
	return appendDigits(append(appendDigits(append(appendDigits(b, hour, 2), ':'), minute, 2), ':'), second, 2)
}

// appendSeconds is given those since 1970. It takes a fraction of the time of a layout, which is parsed for each value.
func appendSeconds(b []byte, seconds uint64) []byte {
	year, month, day := time.Unix(int64(seconds), 0).UTC().Date()
	b = append(appendDate(b, uint64(year), uint64(month), uint64(day)), ' ')
	return appendTime(b, seconds/3600%24, seconds/60%60, seconds%60)
}

// appendFraction is given a fraction of a second that has two digits for each of its bytes.
func (c *Column) appendFraction(b []byte, fraction uint64) []byte {
	if fraction == 0 {
		return b
	}
	return bytes.TrimRight(appendDigits(append(b, '.'), fraction, (c.scale+1)/2*2), "0")
}

// A decimal has its digits in groups of nine, each in four bytes, and what is left at either end in as few as it needs.
var digitBytes = [...]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

// decimalSize returns 0 for one that cannot be.
func decimalSize(digits, scale int) int {
	if scale > digits || digits > 81 {
		return 0
	}
	whole := digits - scale
	return whole/9*4 + digitBytes[whole%9] + scale/9*4 + digitBytes[scale%9]
}

// appendDecimal is given a cell of decimalSize. Its first bit is set unless it is negative, and then all others are inverted.
func appendDecimal(b, cell []byte, digits, scale int) []byte {
	var plain [40]byte
	rest := plain[:copy(plain[:], cell)]
	isNegative, isZero := rest[0]&0x80 == 0, true
	rest[0] ^= 0x80
	for i := range rest {
		if isNegative {
			rest[i] = ^rest[i]
		}
		isZero = isZero && rest[i] == 0
	}
	if isNegative && !isZero {
		b = append(b, '-')
	}
	group := func(width int) uint64 {
		n := bigEndian(rest[:digitBytes[width]])
		rest = rest[digitBytes[width]:]
		return n
	}
	start := len(b)
	for left := digits - scale; left > 0; left = (left - 1) / 9 * 9 {
		if n := group((left-1)%9 + 1); len(b) > start {
			b = appendDigits(b, n, 9)
		} else if n > 0 {
			b = strconv.AppendUint(b, n, 10)
		}
	}
	if len(b) == start {
		b = append(b, '0')
	}
	if scale > 0 {
		b = append(b, '.')
	}
	for left := scale; left > 0; left -= 9 {
		b = appendDigits(b, group(min(left, 9)), min(left, 9))
	}
	return b
}
