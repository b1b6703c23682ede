package formats

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/row/column"
)

// This file spells values as the JSON that the log reads, with every digit that they have.

var jsonType = column.Type{Kind: column.String, JSON: true}

func typeOf(kind column.Kind) column.Type { return column.Type{Kind: kind} }

// A destination is the type of the column that a value goes to, or nil if that is not known.
type destination struct{ *column.Type }

func rootDestination(columns []column.Field) destination {
	return destination{new(column.StructOf(columns...))}
}

func (d destination) is(kind column.Kind) bool { return d.Type != nil && d.Kind == kind && !d.JSON }

func (d destination) field(name string) destination {
	if d.is(column.Struct) {
		if i := column.Find(d.Fields, name); i >= 0 {
			return destination{&d.Fields[i].Type}
		}
	}
	return destination{}
}

// item is the destination of an array's elements or a map's values.
func (d destination) item() destination {
	if d.is(column.Array) || d.is(column.Map) {
		return destination{&d.Fields[len(d.Fields)-1].Type}
	}
	return destination{}
}

// appendString is for text that is known to be UTF-8.
func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text)
	return out
}

// outgrowsEntry reports whether text is sure to be too large for a record, before its escapes have taken the memory.
func outgrowsEntry(text []byte) bool {
	const escapeBytes = len(`\u0000`)
	size := len(text)
	if size < limit.Entry/escapeBytes {
		return false
	}
	for _, c := range text {
		if c < ' ' && strings.IndexByte("\b\t\n\f\r", c) < 0 {
			size += escapeBytes - 1
		}
	}
	return size > limit.Entry
}

func appendText(out, text []byte) ([]byte, error) {
	if outgrowsEntry(text) {
		return out, errRecordTooLarge
	}
	out, err := jsontext.AppendQuote(out, text)
	if err != nil {
		return out, fmt.Errorf("the text %.40q is not UTF-8", text)
	}
	return out, nil
}

func memberName(name string) string { return string(appendString(nil, name)) + ":" }

// appendComma adds one unless an object or array has just begun.
func appendComma(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}

// appendBinary gives a string column the bytes themselves, since older writers do not mark their text as such.
func appendBinary(out, value []byte, to destination) ([]byte, error) {
	if to.is(column.String) {
		return appendText(out, value)
	}
	return append(base64.StdEncoding.AppendEncode(append(out, '"'), value), '"'), nil
}

func appendFloat(out []byte, f float64, bits int, to destination) []byte {
	switch {
	case math.IsNaN(f):
		return append(out, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(out, `"-Infinity"`...)
	case to.is(column.Double): // the shortest digits of a float are those of another double
		bits = 64
	}
	return strconv.AppendFloat(out, f, 'g', -1, bits)
}

// maxDecimalDigits bounds the work for one value. The widest decimals in use have 76.
const maxDecimalDigits = 1000

var errLongDecimal = fmt.Errorf("a decimal is %w of %d digits", ErrTooLarge, maxDecimalDigits)

func decimalType(precision, scale int) column.Type {
	if precision < 1 || precision > column.MaxPrecision || scale < 0 || scale > precision {
		return typeOf(column.String)
	}
	return column.Type{Kind: column.Decimal, Precision: precision, Scale: scale}
}

// appendDecimal takes the unscaled value, big-endian in two's complement.
func appendDecimal(out, unscaled []byte, scale int, to destination) ([]byte, error) {
	if len(unscaled) > maxDecimalDigits/2 {
		return out, errLongDecimal
	}
	n := new(big.Int).SetBytes(unscaled)
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	if n.IsInt64() {
		return appendScaled(out, strconv.FormatInt(n.Int64(), 10), scale, to)
	}
	return appendScaled(out, n.String(), scale, to)
}

func appendScaled(out []byte, unscaled string, scale int, to destination) ([]byte, error) {
	if scale > maxDecimalDigits || scale < -maxDecimalDigits {
		return out, errLongDecimal
	}
	digits, isNegative := strings.CutPrefix(unscaled, "-")
	if scale > 0 {
		digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
		digits = digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
	} else if digits != "0" {
		digits += strings.Repeat("0", -scale)
	}
	if isNegative {
		digits = "-" + digits
	}
	if to.is(column.String) {
		return appendString(out, digits), nil
	}
	return append(out, digits...), nil
}

func appendDate(out []byte, days int64) []byte {
	return time.Unix(days*column.SecondsPerDay, 0).UTC().AppendFormat(out, `"2006-01-02"`)
}

// timeAt returns the time a number of ticks after 1970.
func timeAt(ticks int64, tick time.Duration) time.Time {
	perSecond := int64(time.Second / tick)
	return time.Unix(ticks/perSecond, ticks%perSecond*int64(tick))
}

func appendTimestamp(out []byte, t time.Time, kind column.Kind) []byte {
	out = t.UTC().AppendFormat(append(out, '"'), time.RFC3339Nano)
	if kind == column.TimestampNTZ {
		out = out[:len(out)-len("Z")]
	}
	return append(out, '"')
}

func appendTimeOfDay(out []byte, ticks int64, tick time.Duration) ([]byte, error) {
	switch day := int64(24 * time.Hour / tick); {
	case ticks == day:
		return append(out, `"24:00:00"`...), nil
	case ticks < 0 || ticks > day:
		return out, errors.New("a time of day is not within a day")
	}
	return timeAt(ticks, tick).UTC().AppendFormat(out, `"15:04:05.999999999"`), nil
}

// Parquet's interval and Avro's duration are the same twelve bytes.
var intervalType = column.StructOf(
	column.Field{Name: "months", Type: typeOf(column.Long)},
	column.Field{Name: "days", Type: typeOf(column.Long)},
	column.Field{Name: "milliseconds", Type: typeOf(column.Long)},
)

func spellInterval(out, value []byte) ([]byte, error) {
	part := binary.LittleEndian.Uint32
	return fmt.Appendf(out, `{"months":%d,"days":%d,"milliseconds":%d}`, part(value), part(value[4:]), part(value[8:])), nil
}

// A bytesSpeller appends a value as JSON.
type bytesSpeller = func(out, value []byte) ([]byte, error)

// textSpeller gives a binary column the text's bytes, which the log would otherwise take for base64.
func textSpeller(to destination) bytesSpeller {
	if to.is(column.Binary) {
		return func(out, b []byte) ([]byte, error) { return appendBinary(out, b, to) }
	}
	return appendText
}

func spellBoolean(out, b []byte) ([]byte, error) { return strconv.AppendBool(out, b[0] != 0), nil }

// floatSpeller is for little-endian floats of 2, 4 or 8 bytes.
func floatSpeller(to destination) bytesSpeller {
	return func(out, b []byte) ([]byte, error) {
		switch len(b) {
		case 2:
			return appendFloat(out, float64(float16.FromLEBytes(b).Float32()), 32, to), nil
		case 4:
			return appendFloat(out, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32, to), nil
		}
		return appendFloat(out, math.Float64frombits(binary.LittleEndian.Uint64(b)), 64, to), nil
	}
}

func spellUUID(out, b []byte) ([]byte, error) { return appendString(out, uuid.UUID(b).String()), nil }
