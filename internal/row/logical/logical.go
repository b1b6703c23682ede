// Package logical names what a column's values mean, whatever database they come from. A source maps its native types
// to these, and a target of another kind maps from them, so no connector needs to know another's types.
package logical

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/span"
)

// The logical types that Delta lacks. Decimal, with no precision, has any number of digits.
const (
	JSON     = "json"
	UUID     = "uuid"
	Time     = "time"
	Interval = "interval"
	Enum     = "enum"
	Decimal  = "decimal"
)

// Of returns a column's logical type. A schema from before there were any has its PostgreSQL types, which imply them.
func Of(c span.Column) string {
	if stored := cmp.Or(c.LogicalType, c.Type); stored != "" {
		return stored
	}
	return FromPostgres(c.PostgresType, c.PostgresModifier)
}

var ofPostgres = map[string]string{
	"boolean": "boolean", "smallint": "short", "integer": "integer", "bigint": "long",
	"real": "float", "double precision": "double", "numeric": Decimal, "bytea": "binary",
	"date": "date", "timestamp with time zone": "timestamp", "timestamp without time zone": "timestamp_ntz",
	"json": JSON, "jsonb": JSON, "uuid": UUID, "time without time zone": Time, "interval": Interval,
}

// FromPostgres returns the logical type of a built-in type. Any that has no counterpart is a string.
func FromPostgres(name string, modifier int32) string {
	// A numeric's modifier is 4 more than its precision and scale, in 16 bits each. That of money is its scale.
	precision, scale := (modifier-4)>>16, (modifier-4)&0xffff
	switch {
	case name == "money" && modifier >= 0:
		return fmt.Sprintf("decimal(19,%d)", modifier)
	case name == "numeric" && precision >= 1 && scale <= precision:
		return fmt.Sprintf("decimal(%d,%d)", precision, scale)
	}
	return cmp.Or(ofPostgres[name], "string")
}

// Kind returns a logical type without its parameters.
func Kind(logicalType string) string {
	kind, _, _ := strings.Cut(logicalType, "(")
	return kind
}

var toPostgres = map[string]string{
	"boolean": "boolean", "byte": "smallint", "short": "smallint", "integer": "integer", "long": "bigint",
	"float": "real", "double": "double precision", Decimal: "numeric", "binary": "bytea",
	"date": "date", "timestamp": "timestamp with time zone", "timestamp_ntz": "timestamp without time zone",
	JSON: "json", UUID: "uuid", Time: "time without time zone", Interval: "interval",
}

// ToPostgres is the reverse of FromPostgres. A type with no counterpart is text, and JSON is json, since jsonb would not keep its text.
func ToPostgres(logicalType string) (name string, modifier int32) {
	modifier = -1
	if precision, scale, ok := Digits(logicalType); ok {
		modifier = int32(precision<<16|scale) + 4
	}
	return cmp.Or(toPostgres[Kind(logicalType)], "text"), modifier
}

// Digits returns the precision and scale of a decimal that has them.
func Digits(logicalType string) (precision, scale int, ok bool) {
	_, err := fmt.Sscanf(logicalType, "decimal(%d,%d)", &precision, &scale)
	return precision, scale, err == nil
}
