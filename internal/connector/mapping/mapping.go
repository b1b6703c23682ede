// Package mapping makes the mutations for a source's rows, whose values are in their text forms.
package mapping

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// A Mapper makes the mutations for the rows of one schema. A put or delete lasts until the next
// of its kind.
type Mapper struct {
	Schema     span.Schema
	Encoder    *sqlrow.Encoder
	Columns    []span.Column
	shard      int // the column that places a row, or -1
	everywhere bool

	putBuffer, deleteBuffer []byte
}

// New is given a schema that has the placement's column.
func New(schema span.Schema, p connector.Placement) *Mapper {
	columns := schema.Columns()
	shard := slices.IndexFunc(columns, func(c span.Column) bool { return c.Name == p.Column })
	return &Mapper{Schema: schema, Encoder: sqlrow.NewEncoder(schema), Columns: columns, shard: shard, everywhere: p.Everywhere}
}

// Identify names a row for people: by its key, or else by its first columns.
func (m *Mapper) Identify(row sqlrow.Row) string {
	places := m.Encoder.KeyColumns()
	for i := 0; !m.Keyed() && i < min(len(row), 3); i++ {
		places = append(places, i)
	}
	var values []string
	for _, i := range places {
		value := "NULL"
		if row[i] != nil {
			value = strings.Trim(fmt.Sprintf("%.40q", row[i]), `"`)
		}
		values = append(values, m.Columns[i].Name+" = "+value)
	}
	return "the row with " + strings.Join(values, " and ")
}

// Width returns how many columns a row has.
func (m *Mapper) Width() int { return len(m.Columns) }

// Keyed reports whether the table has a key.
func (m *Mapper) Keyed() bool { return len(m.Encoder.KeyColumns()) > 0 }

// Key returns nil for a table that has none.
func (m *Mapper) Key(row sqlrow.Row) []byte {
	if !m.Keyed() {
		return nil
	}
	return m.Encoder.AppendKey(nil, row)
}

// Put returns the mutation that sets a row.
func (m *Mapper) Put(row sqlrow.Row) span.Mutation {
	return m.mutation(span.OpPut, row, &m.putBuffer, m.Encoder.AppendRow)
}

// PartialPut leaves out the columns whose large values were not sent.
func (m *Mapper) PartialPut(row sqlrow.Row, omitted []int) span.Mutation {
	return m.mutation(span.OpPut, row, &m.putBuffer, func(b []byte, row sqlrow.Row) []byte { return m.Encoder.AppendWithout(b, row, omitted) }).AsPartial()
}

// Places reports whether a column is needed to find a row or its partition.
func (m *Mapper) Places(column int) bool {
	return column == m.shard || slices.Contains(m.Encoder.KeyColumns(), column)
}

// Delete returns the mutation that removes a row.
func (m *Mapper) Delete(row sqlrow.Row) span.Mutation {
	if m.Keyed() {
		return m.mutation(span.OpDelete, row, &m.deleteBuffer, m.Encoder.AppendKeyColumns)
	}
	return m.mutation(span.OpDelete, row, &m.deleteBuffer, m.Encoder.AppendRow)
}

// KeptBuffer is the largest buffer that a table keeps between rows.
const KeptBuffer = 64 << 10

func (m *Mapper) mutation(op span.Op, row sqlrow.Row, buffer *[]byte, value func([]byte, sqlrow.Row) []byte) span.Mutation {
	b := value((*buffer)[:0], row)
	size := len(b)
	var key []byte
	if m.Keyed() {
		b = m.Encoder.AppendKey(b, row)
		key = b[size:]
	}
	if cap(b) <= KeptBuffer {
		*buffer = b
	}
	made := span.NewMutation(op, m.Schema.Table(), key, b[:size]).WithSchema(m.Schema.ID())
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

// Moves reports whether an update must delete the old row, because the new one would not replace it.
func (m *Mapper) Moves(old, next sqlrow.Row) bool {
	differs := func(i int) bool { return !bytes.Equal(old[i], next[i]) || (old[i] == nil) != (next[i] == nil) }
	return !m.Keyed() || slices.ContainsFunc(m.Encoder.KeyColumns(), differs) || m.shard >= 0 && differs(m.shard)
}
