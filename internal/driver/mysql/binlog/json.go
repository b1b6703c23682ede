package binlog

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	wire "github.com/go-mysql-org/go-mysql/mysql"
)

// MySQL stores JSON in a binary form. This file spells that as a SELECT does, byte for byte, so that a copied row equals a streamed one.

// The types of a value.
const (
	smallObject = iota
	largeObject
	smallArray
	largeArray
	literal
	int16Value
	uint16Value
	int32Value
	uint32Value
	int64Value
	uint64Value
	doubleValue
	stringValue
	opaqueValue = 15
)

var errJSON = errors.New("its JSON is malformed")

type jsonWriter struct {
	out []byte
	// room bounds the values, since those of a malformed document may all be the same bytes.
	room int
	err  error
}

func appendJSON(b, cell []byte) ([]byte, error) {
	if len(cell) == 0 { // which old rows have in a column that was added as NOT NULL
		return append(b, "null"...), nil
	}
	w := jsonWriter{out: b, room: 2 * len(cell)}
	w.value(cell[0], cell[1:], 0)
	return w.out, w.err
}

func (w *jsonWriter) value(kind byte, data []byte, depth int) {
	const maxDepth = 200
	c := cursor{rest: data}
	w.room--
	if w.room < 0 || depth > maxDepth {
		w.err = errJSON
	}
	switch {
	case w.err != nil:
	case kind <= largeArray:
		w.collection(kind, data, depth)
	case kind == literal:
		w.out = append(w.out, [...]string{"null", "true", "false"}[c.number(1)%3]...)
	case kind == int16Value:
		w.out = strconv.AppendInt(w.out, int64(int16(c.number(2))), 10)
	case kind == int32Value:
		w.out = strconv.AppendInt(w.out, int64(int32(c.number(4))), 10)
	case kind == int64Value:
		w.out = strconv.AppendInt(w.out, int64(c.number(8)), 10)
	case kind == uint16Value, kind == uint32Value, kind == uint64Value:
		w.out = strconv.AppendUint(w.out, c.number(2<<((kind-uint16Value)/2)), 10)
	case kind == doubleValue:
		w.out = appendJSONDouble(w.out, math.Float64frombits(c.number(8)))
	case kind == stringValue:
		w.text(w.sized(&c))
	case kind == opaqueValue:
		w.opaque(byte(c.number(1)), w.sized(&c))
	default:
		w.err = errJSON
	}
	if c.isShort {
		w.err = errJSON
	}
}

func (w *jsonWriter) sized(c *cursor) []byte {
	size, n := binary.Uvarint(c.rest)
	if n <= 0 {
		w.err = errJSON
		return nil
	}
	c.rest = c.rest[n:]
	return c.take(size)
}

// collection reads a count, a size, an object's keys and the values, each of which is in its entry or at an offset.
func (w *jsonWriter) collection(kind byte, data []byte, depth int) {
	width, brackets := uint64(2)<<(kind&1), "[]"
	at := func(offset uint64) *cursor { return &cursor{rest: data[min(offset, uint64(len(data))):]} }
	entries := cursor{rest: data}
	count := entries.number(width)
	entries.take(width)
	var keys cursor
	if kind <= largeObject {
		keys, brackets = cursor{rest: entries.take(count * (width + 2))}, "{}"
	}
	w.out = append(w.out, brackets[0])
	for i := uint64(0); i < count && w.err == nil; i++ {
		if i > 0 {
			w.out = append(w.out, ", "...)
		}
		if kind <= largeObject {
			w.text(at(keys.number(width)).take(keys.number(2)))
			w.out = append(w.out, ": "...)
		}
		own, entry := byte(entries.number(1)), entries.take(width)
		if isInline := literal <= own && (own <= uint16Value || own <= uint32Value && width == 4); !isInline {
			entry = at(littleEndian(entry)).rest
		}
		if entries.isShort {
			w.err = errJSON
		}
		w.value(own, entry, depth+1)
	}
	w.out = append(w.out, brackets[1])
}

func (w *jsonWriter) text(text []byte) {
	w.room -= len(text)
	w.out = append(w.out, '"')
	for _, c := range text {
		if i := bytes.IndexByte([]byte("\"\\\b\f\n\r\t"), c); (c < ' ' || c == '"' || c == '\\') && i >= 0 {
			w.out = append(w.out, '\\', `"\bfnrt`[i])
		} else if c < ' ' {
			w.out = fmt.Appendf(w.out, `\u%04x`, c)
		} else {
			w.out = append(w.out, c)
		}
	}
	w.out = append(w.out, '"')
}

// opaque spells a value of one of SQL's types.
func (w *jsonWriter) opaque(code byte, data []byte) {
	w.room -= len(data)
	if code == wire.MYSQL_TYPE_NEWDECIMAL {
		if len(data) < 3 || decimalSize(int(data[0]), int(data[1])) != len(data)-2 {
			w.err = errJSON
			return
		}
		w.out = appendDecimal(w.out, data[2:], int(data[0]), int(data[1]))
		return
	}
	w.out = append(w.out, '"')
	packed := int64(littleEndian(data[:min(len(data), 8)]))
	switch code {
	case wire.MYSQL_TYPE_DATE:
		w.out = appendPackedDate(w.out, uint64(packed>>24))
	case wire.MYSQL_TYPE_DATETIME, wire.MYSQL_TYPE_TIMESTAMP:
		w.out = appendDigits(append(appendPackedDateTime(w.out, uint64(packed>>24)), '.'), uint64(packed&(1<<24-1)), 6)
	case wire.MYSQL_TYPE_TIME:
		if packed < 0 {
			w.out, packed = append(w.out, '-'), -packed
		}
		w.out = appendDigits(append(appendPackedTime(w.out, uint64(packed>>24)), '.'), uint64(packed&(1<<24-1)), 6)
	default:
		const bytesPerLine = 57
		w.out = fmt.Appendf(w.out, "base64:type%d:", code)
		separator := ""
		for line := range slices.Chunk(data, bytesPerLine) {
			w.out, separator = base64.StdEncoding.AppendEncode(append(w.out, separator...), line), `\n`
		}
	}
	w.out = append(w.out, '"')
}

// appendJSONDouble uses an exponent only far from 1, and marks a whole number with .0.
func appendJSONDouble(b []byte, f float64) []byte {
	mantissa, exponentText, _ := bytes.Cut(strconv.AppendFloat(nil, f, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(exponentText)) // a double in JSON is finite
	if isWhole := f == math.Trunc(f); exponent < -15 || exponent >= 15 && isWhole {
		return strconv.AppendInt(append(append(b, mantissa...), 'e'), int64(exponent), 10)
	} else if isWhole {
		return append(strconv.AppendFloat(b, f, 'f', -1, 64), ".0"...)
	}
	return strconv.AppendFloat(b, f, 'f', -1, 64)
}
