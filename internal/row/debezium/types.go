package debezium

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/logical"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A converter appends the JSON for a value's text. It reports false if Debezium's type has no such value.
type converter func(b, text []byte) ([]byte, bool)

// A fieldType is what Debezium makes of a column's type.
type fieldType struct {
	schema
	// convert is nil for a string that stays as it is.
	convert converter
	// zero stands for an unknown value that cannot be null, and placeholder for a large one that did not change.
	zero, placeholder string
	// needsNull makes even a NOT NULL column optional, since it often has values that the type lacks.
	needsNull bool
	// unfit, if set, is why convert reports false.
	unfit error
}

const unavailable = "__debezium_unavailable_value"

func text(name string) fieldType {
	t := fieldType{schema: schema{kind: "string"}, zero: `""`, placeholder: quote(unavailable)}
	if name != "" {
		t.schema = named("string", name)
	}
	return t
}

func number(s schema, convert converter) fieldType {
	return fieldType{schema: s, convert: convert, zero: "0"}
}

var (
	boolean   = fieldType{schema: schema{kind: "boolean"}, convert: convertBoolean, zero: "false"}
	float     = fieldType{schema: schema{kind: "float"}, convert: floatConverter(32), zero: "0.0"}
	double    = fieldType{schema: schema{kind: "double"}, convert: floatConverter(64), zero: "0.0"}
	long      = number(schema{kind: "int64"}, convertInteger)
	plainText = text("")
	jsonText  = text("io.debezium.data.Json")
	point     = fieldType{
		schema: structOf("io.debezium.data.geometry.Point", 1, required("double", "x"), required("double", "y"), optional("bytes", "wkb"), optional("int32", "srid")).
			with(`"doc":"Geometry (POINT)"`),
		convert: convertPoint, zero: zeroOf(convertPoint, "(0,0)"),
	}
	geometry = fieldType{
		schema:  structOf("io.debezium.data.geometry.Geometry", 1, required("bytes", "wkb"), optional("int32", "srid")).with(`"doc":"Geometry"`).orNull(),
		convert: convertGeometry, zero: zeroOf(convertGeometry, emptyGeometry),
	}
)

// builtIn has the types whose modifiers do not matter.
var builtIn = map[string]fieldType{
	"boolean": boolean, "real": float, "double precision": double, "bigint": long, "oid": long,
	"smallint": number(schema{kind: "int16"}, convertInteger),
	"integer":  number(schema{kind: "int32"}, convertInteger),
	"date":     number(named("int32", "io.debezium.time.Date"), convertDate),
	"interval": number(named("int64", "io.debezium.time.MicroDuration"), convertInterval),
	"bytea":    {schema: schema{kind: "bytes"}, convert: convertBytea, zero: `""`, placeholder: quote(base64.StdEncoding.EncodeToString([]byte(unavailable)))},
	"json":     jsonText, "jsonb": jsonText,
	"uuid": text("io.debezium.data.Uuid"), "xml": text("io.debezium.data.Xml"), "tsvector": text("io.debezium.data.Tsvector"),
	"text": plainText, "character varying": plainText, "character": plainText, "bpchar": plainText, `"char"`: plainText,
	"inet": plainText, "cidr": plainText, "macaddr": plainText, "macaddr8": plainText,
	"int4range": plainText, "int8range": plainText, "numrange": plainText, "tsrange": plainText, "tstzrange": plainText, "daterange": plainText,
	"time with time zone": {schema: named("string", "io.debezium.time.ZonedTime"), convert: convertZonedTime, zero: `"00:00:00Z"`},
	"point":               point,
}

// emptyGeometry is an empty collection, in PostGIS's text.
const emptyGeometry = "010700000000000000"

// ofExtensions is by the names of the extension and of its type.
var ofExtensions = map[[2]string]fieldType{
	{"citext", "citext"}:  plainText,
	{"ltree", "ltree"}:    text("io.debezium.data.Ltree"),
	{"hstore", "hstore"}:  {schema: jsonText.schema, convert: convertHstore, zero: `"{}"`, placeholder: zeroOf(convertHstore, quote(unavailable)+"=>"+quote(unavailable))},
	{"vector", "vector"}:  vectorOf("io.debezium.data.DoubleVector", double),
	{"vector", "halfvec"}: vectorOf("io.debezium.data.FloatVector", float),
	{"vector", "sparsevec"}: {
		schema: structOf("io.debezium.data.SparseDoubleVector", 1, required("int16", "dimensions"),
			schema{kind: "map", inner: `,"keys":` + required("int16", "") + `,"values":` + required("double", "")}.json("vector")).with(`"doc":"Sparse double vector"`),
		convert: convertSparseVector, zero: `{"dimensions":0,"vector":[]}`,
	},
	{"postgis", "geometry"}: geometry,
	{"postgis", "geography"}: {
		schema:  structOf("io.debezium.data.geometry.Geography", 1, required("bytes", "wkb"), optional("int32", "srid")).with(`"doc":"Geography"`),
		convert: convertGeometry, zero: zeroOf(convertGeometry, emptyGeometry),
	},
}

func zeroOf(convert converter, text string) string {
	b, _ := convert(nil, []byte(text))
	return string(b)
}

// ofLogical gives the column of another kind of source the PostgreSQL type whose text its values have.
var ofLogical = map[string]string{
	"boolean": "boolean", "byte": "smallint", "short": "smallint", "integer": "integer", "long": "bigint", "float": "real", "double": "double precision",
	logical.Decimal: "numeric", "binary": "bytea", "date": "date", "timestamp": "timestamp with time zone", "timestamp_ntz": "timestamp without time zone",
	logical.JSON: "json", logical.UUID: "uuid", logical.Time: "time without time zone", logical.Interval: "interval",
}

// A typeFinder has the types of one schema that are not built in.
type typeFinder map[pg.Name]*pb.PostgresType

func newTypeFinder(s span.Schema) typeFinder {
	var described pb.Schema
	_ = proto.Unmarshal(s.Bytes(), &described) // the log has checked it
	types := typeFinder{}
	for _, t := range described.GetPostgresTypes() {
		types[pg.Name{Schema: t.GetSchema(), Table: t.GetName()}] = t
	}
	return types
}

// of returns a string with the value's text for a type whose columns Debezium leaves out.
func (f typeFinder) of(c span.Column) fieldType {
	if c.PostgresType == "" {
		var precision, scale int32
		if _, err := fmt.Sscanf(c.LogicalType, "decimal(%d,%d)", &precision, &scale); err == nil {
			return decimalOf(precision, scale)
		}
		c.PostgresType, c.PostgresModifier = ofLogical[c.LogicalType], -1
	}
	name, isArray := strings.CutSuffix(c.PostgresType, "[]")
	t, isKnown := f.scalar(name, c.PostgresModifier)
	switch {
	case !isKnown:
		return plainText
	case !isArray:
		return t
	}
	switch name {
	case "money", "interval", "point", "xml", "bit", "bit varying", "tsvector":
		return plainText
	}
	return arrayOf(name, t)
}

func (f typeFinder) scalar(name string, modifier int32) (t fieldType, isKnown bool) {
	inMillis := 0 <= modifier && modifier <= 3
	switch {
	case name == "numeric" && modifier < 4:
		return variableDecimal, true
	case name == "numeric": // the modifier is 4 more than a precision of 16 bits and a scale of 11, with a sign
		return decimalOf((modifier-4)>>16, (modifier-4)<<21>>21), true
	case name == "money":
		return decimalOf(0, modifier), modifier >= 0
	case (name == "bit" || name == "bit varying") && modifier == 1:
		return boolean, true
	case name == "bit" || name == "bit varying":
		return bitsOf(cmp.Or(max(modifier, 0), math.MaxInt32), convertBits), true
	case name == "time without time zone" && inMillis:
		return number(named("int32", "io.debezium.time.Time"), timeConverter(1000)), true
	case name == "time without time zone":
		return number(named("int64", "io.debezium.time.MicroTime"), timeConverter(1)), true
	case name == "timestamp without time zone" && inMillis:
		return number(named("int64", "io.debezium.time.Timestamp"), timestampConverter(1000)), true
	case name == "timestamp without time zone":
		return number(named("int64", "io.debezium.time.MicroTimestamp"), timestampConverter(1)), true
	case name == "timestamp with time zone":
		return fieldType{schema: named("string", "io.debezium.time.ZonedTimestamp"), convert: zonedConverter(modifier), zero: `"1970-01-01T00:00:00Z"`}, true
	}
	if t, isKnown = builtIn[name]; isKnown {
		return t, true
	}
	qualified, _ := pg.ParseName(name) // no type has the zero name
	own := f[qualified]
	if own.GetIsEnum() {
		return fieldType{schema: enumOf(own.GetLabels()...), zero: `""`}, true
	}
	t, isKnown = ofExtensions[[2]string{own.GetExtension(), own.GetName()}]
	return t, isKnown
}

func bitsOf(length int32, convert converter) fieldType {
	return fieldType{schema: named("bytes", "io.debezium.data.Bits").with(`"parameters":{"length":"%d"}`, length), convert: convert, zero: `""`}
}

// arrayOf makes an enum's items optional too. Debezium does not, and then cannot write a NULL among them.
func arrayOf(name string, item fieldType) fieldType {
	t := fieldType{schema: schema{kind: "array", inner: `,"items":` + item.orNull().json("")}, convert: arrayConverter(item.convert), zero: "[]"}
	switch {
	case name == "integer" || name == "bigint":
		t.placeholder = strings.ReplaceAll(fmt.Sprintf("%d", []byte(unavailable)), " ", ",")
	case name == "uuid": // the version 3 UUID of the placeholder's text
		t.placeholder = `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`
	case item.placeholder != "":
		t.placeholder = "[" + item.placeholder + "]"
	}
	return t
}

func vectorOf(name string, item fieldType) fieldType {
	convert := arrayConverter(item.convert)
	return fieldType{
		schema: schema{kind: "array", inner: `,"items":` + item.json(""), name: name, version: 1}, zero: "[]",
		convert: func(b, text []byte) ([]byte, bool) {
			return convert(b, []byte("{"+strings.Trim(string(text), "[]")+"}"))
		},
	}
}
