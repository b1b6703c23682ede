package postgres

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A mapper makes the mutations for the rows of one schema. A put or delete lasts until the next
// of its kind.
type mapper struct {
	schema     span.Schema
	encoder    *pg.Encoder
	columns    []span.Column
	amounts    []int // the columns that hold amounts of money
	shard      int   // the column that places a row, or -1
	everywhere bool

	putBuffer, deleteBuffer []byte
}

// newMapper is given a schema that has the placement's column.
func newMapper(schema span.Schema, p connector.Placement) *mapper {
	columns := schema.Columns()
	shard := slices.IndexFunc(columns, func(c span.Column) bool { return c.Name == p.Column })
	m := &mapper{schema: schema, encoder: pg.NewEncoder(schema), columns: columns, shard: shard, everywhere: p.Everywhere}
	for i, c := range columns {
		if pg.HasAmounts(c) {
			m.amounts = append(m.amounts, i)
		}
	}
	return m
}

// convertMoney replaces the server's text of money in a row with its amounts.
func (m *mapper) convertMoney(row pg.Row) {
	for _, i := range m.amounts {
		if scale := int(m.columns[i].PostgresModifier); row[i] != nil {
			row[i] = pg.Amounts(row[i], scale, scale)
		}
	}
}

// identify names a row for people: by its key, or else by its first columns.
func (m *mapper) identify(row pg.Row) string {
	places := m.encoder.KeyColumns()
	for i := 0; !m.keyed() && i < min(len(row), 3); i++ {
		places = append(places, i)
	}
	var values []string
	for _, i := range places {
		value := "NULL"
		if row[i] != nil {
			value = strings.Trim(fmt.Sprintf("%.40q", row[i]), `"`)
		}
		values = append(values, m.columns[i].Name+" = "+value)
	}
	return "the row with " + strings.Join(values, " and ")
}

func (m *mapper) width() int  { return len(m.columns) }
func (m *mapper) keyed() bool { return len(m.encoder.KeyColumns()) > 0 }

// key returns nil for a table that has none.
func (m *mapper) key(row pg.Row) []byte {
	if !m.keyed() {
		return nil
	}
	return m.encoder.AppendKey(nil, row)
}

func (m *mapper) put(row pg.Row) span.Mutation {
	return m.mutation(span.OpPut, row, &m.putBuffer, m.encoder.AppendRow)
}

// partialPut leaves out the columns whose large values were not sent.
func (m *mapper) partialPut(row pg.Row, omitted []int) span.Mutation {
	return m.mutation(span.OpPut, row, &m.putBuffer, func(b []byte, row pg.Row) []byte { return m.encoder.AppendWithout(b, row, omitted) }).AsPartial()
}

// places reports whether a column is needed to find a row or its partition.
func (m *mapper) places(column int) bool {
	return column == m.shard || slices.Contains(m.encoder.KeyColumns(), column)
}

func (m *mapper) delete(row pg.Row) span.Mutation {
	if m.keyed() {
		return m.mutation(span.OpDelete, row, &m.deleteBuffer, m.encoder.AppendKeyColumns)
	}
	return m.mutation(span.OpDelete, row, &m.deleteBuffer, m.encoder.AppendRow)
}

// keptBuffer is the largest buffer that a table keeps between rows.
const keptBuffer = 64 << 10

func (m *mapper) mutation(op span.Op, row pg.Row, buffer *[]byte, value func([]byte, pg.Row) []byte) span.Mutation {
	b := value((*buffer)[:0], row)
	size := len(b)
	var key []byte
	if m.keyed() {
		b = m.encoder.AppendKey(b, row)
		key = b[size:]
	}
	if cap(b) <= keptBuffer {
		*buffer = b
	}
	made := span.NewMutation(op, m.schema.Table(), key, b[:size]).WithSchema(m.schema.ID())
	switch {
	case m.everywhere:
		return made.InAllPartitions()
	case m.shard >= 0 && row[m.shard] != nil:
		return made.InPartition(connector.PartitionOf(row[m.shard]))
	case m.shard >= 0 || key == nil:
		return made.InPartition(0)
	}
	return made
}

// moves reports whether an update must delete the old row, because the new one would not replace it.
func (m *mapper) moves(old, next pg.Row) bool {
	differs := func(i int) bool { return !bytes.Equal(old[i], next[i]) || (old[i] == nil) != (next[i] == nil) }
	return !m.keyed() || slices.ContainsFunc(m.encoder.KeyColumns(), differs) || m.shard >= 0 && differs(m.shard)
}
