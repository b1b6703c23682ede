package postgres

import (
	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/span"
)

// withPostgresTypes gives a type to each column that comes from another kind of database.
func withPostgresTypes(columns []span.Column) []span.Column {
	for i, c := range columns {
		if c.PostgresType != "" {
			continue
		}
		columns[i].PostgresType, columns[i].PostgresModifier = logical.ToPostgres(c.LogicalType)
	}
	return columns
}
