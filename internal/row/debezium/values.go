package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/record"
)

func appendString[T string | []byte](b []byte, text T) []byte {
	b, _ = jsontext.AppendQuote(b, text) // the log has only UTF-8 here
	return b
}

// appendJavaString escapes just as Jackson does.
func appendJavaString(b, text []byte) []byte {
	b = append(b, '"')
	for _, r := range string(text) {
		switch short := strings.IndexRune("\"\\\b\t\n\f\r", r); {
		case short >= 0:
			b = append(b, '\\', `"\btnfr`[short])
		case r < ' ':
			b = fmt.Appendf(b, `\u%04X`, r)
		case r > math.MaxUint16:
			high, low := utf16.EncodeRune(r)
			b = fmt.Appendf(b, `\u%04X\u%04X`, high, low)
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	return append(b, '"')
}

func quote(text string) string { return string(appendJavaString(nil, []byte(text))) }

func appendBytes(b, value []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(b, '"'), value), '"')
}

// convertBoolean takes JSON's spelling, an array's and a bit's.
func convertBoolean(b, text []byte) ([]byte, bool) {
	switch string(text) {
	case "true", "t", "1":
		return append(b, "true"...), true
	case "false", "f", "0":
		return append(b, "false"...), true
	}
	return b, false
}

func convertInteger(b, text []byte) ([]byte, bool) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	return strconv.AppendInt(b, n, 10), err == nil
}

func floatConverter(bits int) converter {
	return func(b, text []byte) ([]byte, bool) {
		x, err := strconv.ParseFloat(string(text), bits)
		return appendJavaFloat(b, x, bits), err == nil
	}
}

// appendJavaFloat always writes a point, by which a reader that has no schema knows the type.
func appendJavaFloat(b []byte, x float64, bits int) []byte {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return append(b, `"NaN"`...)
	case math.IsInf(x, 1):
		return append(b, `"Infinity"`...)
	case math.IsInf(x, -1):
		return append(b, `"-Infinity"`...)
	case size < 1e7 && x == math.Trunc(x):
		return strconv.AppendFloat(b, x, 'f', 1, bits)
	case 1e-3 <= size && size < 1e7:
		return strconv.AppendFloat(b, x, 'f', -1, bits)
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'E', -1, bits), "E")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	n, _ := strconv.Atoi(exponent)
	return strconv.AppendInt(append(append(b, digits...), 'E'), int64(n), 10)
}

func convertBytea(b, text []byte) ([]byte, bool) {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	value, err := hex.AppendDecode(nil, digits)
	return appendBytes(b, value), isHex && err == nil
}

// convertBits writes the bits as a number, with its lowest byte first.
func convertBits(b, text []byte) ([]byte, bool) {
	n, ok := new(big.Int).SetString("0"+string(text), 2)
	if !ok {
		return b, false
	}
	value := n.Bytes()
	slices.Reverse(value)
	return appendBytes(b, value), true
}

func convertPoint(b, text []byte) ([]byte, bool) {
	var x, y float64
	if _, err := fmt.Sscanf(strings.ReplaceAll(string(text), "Infinity", "Inf"), "(%g,%g)", &x, &y); err != nil {
		return b, false
	}
	return appendPoint(b, x, y, "null"), true
}

// littleEndianPoint begins a point's WKB.
const littleEndianPoint = "\x01\x01\x00\x00\x00"

func appendPoint(b []byte, x, y float64, srid string) []byte {
	wkb := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64([]byte(littleEndianPoint), math.Float64bits(x)), math.Float64bits(y))
	b = appendJavaFloat(append(appendJavaFloat(append(b, `{"x":`...), x, 64), `,"y":`...), y, 64)
	return fmt.Appendf(appendBytes(append(b, `,"wkb":`...), wkb), `,"srid":%s}`, srid)
}

// convertGeometry takes PostGIS's extended WKB: a byte order, a type with flags, and perhaps the id of a reference system.
func convertGeometry(b, text []byte) ([]byte, bool) {
	wkb, err := hex.AppendDecode(nil, text)
	if err != nil || len(wkb) < 9 {
		return b, false
	}
	var order binary.ByteOrder = binary.LittleEndian
	if wkb[0] == 0 {
		order = binary.BigEndian
	}
	const hasSRID = 0x20000000
	b = append(appendBytes(append(b, `{"wkb":`...), wkb), `,"srid":`...)
	if order.Uint32(wkb[1:])&hasSRID == 0 {
		return append(b, "null}"...), true
	}
	return append(strconv.AppendInt(b, int64(int32(order.Uint32(wkb[5:]))), 10), '}'), true
}

// convertSparseVector takes {INDEX:VALUE,…}/DIMENSIONS. JsonConverter writes a map with numbers for keys as a list of pairs.
func convertSparseVector(b, text []byte) ([]byte, bool) {
	items, size, _ := strings.Cut(strings.TrimPrefix(string(text), "{"), "}/")
	dimensions, err := strconv.ParseInt(size, 10, 16)
	b, ok := fmt.Appendf(b, `{"dimensions":%d,"vector":[`, dimensions), err == nil
	for i, item := range strings.FieldsFunc(items, func(r rune) bool { return r == ',' }) {
		if i > 0 {
			b = append(b, ',')
		}
		var index int16
		var x float64
		_, err := fmt.Sscanf(item, "%d:%g", &index, &x)
		b, ok = append(appendJavaFloat(fmt.Appendf(b, "[%d,", index), x, 64), ']'), ok && err == nil
	}
	return append(b, "]}"...), ok
}

var hstorePair = regexp.MustCompile(`(?s)("(?:[^"\\]|\\.)*")=>("(?:[^"\\]|\\.)*"|NULL)`)

// convertHstore writes a string that holds a JSON object.
func convertHstore(b, text []byte) ([]byte, bool) {
	object := []byte{'{'}
	for i, pair := range hstorePair.FindAllStringSubmatch(string(text), -1) {
		if i > 0 {
			object = append(object, ',')
		}
		key, _ := record.CutElement(nil, pair[1]+",")
		value, _ := record.CutElement(nil, pair[2]+",")
		object = append(appendString(object, key), ':')
		if value == nil {
			object = append(object, "null"...)
		} else {
			object = appendString(object, value)
		}
	}
	return appendString(b, append(object, '}')), true
}

// arrayConverter takes arrays of one dimension. As Debezium does, it passes over a lower bound.
func arrayConverter(convert converter) converter {
	return func(b, text []byte) ([]byte, bool) {
		_, rest, ok := strings.Cut(string(text), "{")
		ok = ok && !strings.HasPrefix(rest, "{") && strings.HasSuffix(rest, "}")
		b = append(b, '[')
		var scratch []byte
		for first := true; ok && rest != "}" && rest != ""; first = false {
			if !first {
				b = append(b, ',')
			}
			var item []byte
			item, rest = record.CutElement(scratch[:0], rest)
			switch {
			case item == nil:
				b = append(b, "null"...)
			case convert == nil:
				b, scratch = appendString(b, item), item
			default:
				b, ok = convert(b, item)
				scratch = item
			}
		}
		return append(b, ']'), ok
	}
}
