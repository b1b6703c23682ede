package postgres

import (
	"cmp"

	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/span"
)

var ofLogical = map[string]string{
	"boolean": "boolean", "byte": "smallint", "short": "smallint", "integer": "integer", "long": "bigint",
	"float": "real", "double": "double precision", logical.Decimal: "numeric", "binary": "bytea",
	"date": "date", "timestamp": "timestamp with time zone", "timestamp_ntz": "timestamp without time zone",
	logical.JSON: "jsonb", logical.UUID: "uuid", logical.Time: "time without time zone", logical.Interval: "interval",
}

// withPostgresTypes gives a type to each column that comes from another kind of database. One with no counterpart is text.
func withPostgresTypes(columns []span.Column) []span.Column {
	for i, c := range columns {
		if c.PostgresType == "" {
			columns[i].PostgresType, columns[i].PostgresModifier = cmp.Or(ofLogical[logical.Kind(c.LogicalType)], "text"), -1
		}
	}
	return columns
}
