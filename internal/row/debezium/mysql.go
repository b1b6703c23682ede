package debezium

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/span"
)

// IsOfMySQL reports whether a schema is that of a table in MySQL or MariaDB.
func IsOfMySQL(s span.Schema) bool {
	return slices.ContainsFunc(s.Columns(), func(c span.Column) bool { return c.MySQLType != "" })
}

// mySQLType returns what Debezium's MySQL connector makes of a column. It reports false if the logical type says all.
func mySQLType(c span.Column, preciseUnsigned bool) (fieldType, bool) {
	t, _ := mysql.ParseType(c.MySQLType) // a type that it cannot read has no family
	switch t.Family() {
	case mysql.Integer:
		if t.Name != "bigint" || !t.IsUnsigned {
			break
		}
		if preciseUnsigned {
			return decimalOf(0, 0), true
		}
		signed := long
		signed.unfit = ErrOverflow
		return signed, true
	case mysql.Year:
		return number(named("int32", "io.debezium.time.Year"), convertInteger), true
	case mysql.Bit:
		if t.Size > 1 {
			return bitsOf(int32(t.Size), convertWholeBits), true
		}
	case mysql.Enum:
		return fieldType{schema: enumOf(escapeCommas(t.Labels)...), zero: `""`}, true
	case mysql.Set:
		s := enumOf(t.Labels...)
		s.name = "io.debezium.data.EnumSet"
		return fieldType{schema: s, zero: `""`}, true
	case mysql.Geometry:
		if t.Name == "point" {
			return fieldType{schema: point.schema, convert: convertMySQLPoint, zero: point.zero}, true
		}
		return fieldType{schema: geometry.schema, convert: convertMySQLGeometry, zero: geometry.zero}, true
	case mysql.Time:
		return number(named("int64", "io.debezium.time.MicroTime"), convertInterval), true
	case mysql.Date, mysql.DateTime, mysql.Timestamp:
		// NOT NULL DEFAULT '0000-00-00' is common. Debezium writes 1970 for it, which nobody can tell from a real date.
		f, _ := typeFinder{}.scalar(ofLogical[t.Logical()], int32(t.Size))
		f.needsNull = true
		return f, true
	}
	return fieldType{}, false
}

func escapeCommas(labels []string) (escaped []string) {
	for _, label := range labels {
		escaped = append(escaped, strings.ReplaceAll(label, ",", `\,`))
	}
	return escaped
}

// convertWholeBits is convertBits with all the bytes that the column has.
func convertWholeBits(b, text []byte) ([]byte, bool) {
	value := make([]byte, (len(text)+7)/8)
	for i := range text {
		value[i/8] |= text[len(text)-1-i] & 1 << (i % 8)
	}
	return appendBytes(b, value), len(bytes.Trim(text, "01")) == 0
}

// cutSRID splits a geometry as the server stores it. The SRID is JSON.
func cutSRID(text []byte) (srid string, wkb []byte, ok bool) {
	stored, err := hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`)))
	if err != nil || len(stored) < 4 {
		return "", nil, false
	}
	id := binary.LittleEndian.Uint32(stored)
	if id == 0 {
		return "null", stored[4:], true
	}
	return fmt.Sprint(id), stored[4:], id <= math.MaxInt32
}

func convertMySQLGeometry(b, text []byte) ([]byte, bool) {
	srid, wkb, ok := cutSRID(text)
	return fmt.Appendf(appendBytes(append(b, `{"wkb":`...), wkb), `,"srid":%s}`, srid), ok
}

func convertMySQLPoint(b, text []byte) ([]byte, bool) {
	srid, wkb, ok := cutSRID(text)
	xy, isPoint := bytes.CutPrefix(wkb, []byte(littleEndianPoint))
	if !ok || !isPoint || len(xy) != 16 {
		return b, false
	}
	return appendPoint(b, math.Float64frombits(binary.LittleEndian.Uint64(xy)), math.Float64frombits(binary.LittleEndian.Uint64(xy[8:])), srid), true
}
