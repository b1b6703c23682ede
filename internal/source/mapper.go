package source

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/span"
)

// A mapper makes the mutations for the rows of one schema. A put or delete lasts until the next
// of its kind.
type mapper struct {
	schema     span.Schema
	encoder    *pg.Encoder
	columns    int
	shard      int // the column that places a row, or -1
	everywhere bool

	putBuffer, deleteBuffer []byte
}

func newMapper(table string, columns []span.Column, key []string, p Placement) (*mapper, error) {
	schema, err := span.NewSchema(table, columns, key)
	if err != nil {
		return nil, err
	}
	shard := slices.IndexFunc(columns, func(c span.Column) bool { return c.Name == p.Column })
	if shard < 0 && p.Column != "" {
		return nil, fmt.Errorf("the row has no column %q to shard by", p.Column)
	}
	return &mapper{schema: schema, encoder: pg.NewEncoder(schema), columns: len(columns), shard: shard, everywhere: p.Everywhere}, nil
}

func (m *mapper) width() int  { return m.columns }
func (m *mapper) keyed() bool { return len(m.encoder.KeyColumns()) > 0 }

func (m *mapper) put(row pg.Row) span.Mutation {
	return m.mutation(span.OpPut, row, &m.putBuffer, m.encoder.AppendRow)
}

func (m *mapper) delete(row pg.Row) span.Mutation {
	if m.keyed() {
		return m.mutation(span.OpDelete, row, &m.deleteBuffer, m.encoder.AppendKeyColumns)
	}
	return m.mutation(span.OpDelete, row, &m.deleteBuffer, m.encoder.AppendRow)
}

func (m *mapper) truncate() span.Mutation {
	return span.Truncate(m.schema.Table()).WithSchema(m.schema.ID())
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
		return made.InPartition(Hash(row[m.shard]))
	case m.shard >= 0 || key == nil:
		return made.InPartition(0)
	}
	return made
}

// Hash returns the number that places a row by the text form of a value. It is what a key's hash is,
// so a table that is sharded by a reference lies with the table that it refers to.
func Hash(text []byte) uint64 { return xxhash.Sum64(text) }

// moves tells whether an update must delete the old row, because the new one would not replace it.
func (m *mapper) moves(old, next pg.Row) bool {
	differs := func(i int) bool { return !bytes.Equal(old[i], next[i]) || (old[i] == nil) != (next[i] == nil) }
	return !m.keyed() || slices.ContainsFunc(m.encoder.KeyColumns(), differs) || m.shard >= 0 && differs(m.shard)
}
