package logical_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func TestAStoredSchemaWithNoLogicalTypesKeepsItsMeaning(t *testing.T) {
	numeric := func(precision, scale int32) int32 { return precision<<16 + scale&0x7ff + 4 }
	for c, want := range map[span.Column]string{
		{PostgresType: "bigint", PostgresModifier: -1}:              "long",
		{PostgresType: "jsonb", PostgresModifier: -1}:               "json",
		{PostgresType: "integer[]", PostgresModifier: -1}:           "string",
		{PostgresType: "numeric", PostgresModifier: -1}:             "decimal",
		{PostgresType: "numeric", PostgresModifier: numeric(6, 2)}:  "decimal(6,2)",
		{PostgresType: "numeric", PostgresModifier: numeric(60, 2)}: "decimal(60,2)",
		{PostgresType: "numeric", PostgresModifier: numeric(6, -2)}: "decimal",
		{PostgresType: "money", PostgresModifier: 2}:                "decimal(19,2)",
		{PostgresType: "money", PostgresModifier: -1}:               "string",
		{PostgresType: "mood", LogicalType: "enum"}:                 "enum",
		{Type: "array<string>"}:                                     "array<string>",
	} {
		check.Equal(t, logical.Of(c), want)
	}
}
