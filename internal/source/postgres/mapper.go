package postgres

import (
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/mapping"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A mapper also knows which columns hold amounts of money.
type mapper struct {
	*mapping.Mapper
	amounts []int
}

func newMapper(schema span.Schema, p connector.Placement) *mapper {
	m := &mapper{Mapper: mapping.New(schema, p)}
	for i, c := range m.Columns {
		if pg.HasAmounts(c) {
			m.amounts = append(m.amounts, i)
		}
	}
	return m
}

// convertMoney replaces the server's text of money in a row with its amounts.
func (m *mapper) convertMoney(row pg.Row) {
	for _, i := range m.amounts {
		if scale := int(m.Columns[i].PostgresModifier); row[i] != nil {
			row[i] = pg.Amounts(row[i], scale, scale)
		}
	}
}
