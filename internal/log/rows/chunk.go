package rows

import (
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

const (
	// A chunk ends with the row that takes it to about chunkBytes, even in the middle of an entry.
	chunkBytes = 1 << 20
	// maxKeptBatches limits how many batches are kept for the next chunk, since each may hold a chunk's worth of
	// memory.
	maxKeptBatches = 8
)

// A chunker turns mutations into chunks of Arrow.
type chunker struct {
	wanted  []column.Field
	encoder *encoder
	send    func(chunk []byte) error

	batches map[uint64]*batch // by schema
	runs    []run             // the chunk's rows, in the log's order
	size    int
	index   uint64 // of the latest row
}

// A batch has the rows of one schema. At each depth, its fields begin with the wanted ones.
type batch struct {
	*record.Rows
	schema uint64
	// invisible means that its records have none of the wanted columns, so they would be lost without notice.
	invisible bool
}

// A run is consecutive rows of a batch.
type run struct {
	*batch
	from, to int
}

func newChunker(wanted []column.Field, send func(chunk []byte) error) *chunker {
	return &chunker{wanted: wanted, encoder: newEncoder(wanted), send: send, batches: map[uint64]*batch{}}
}

func (c *chunker) add(at record.Origin, e span.Entry) error {
	for m := range e.Mutations() {
		if err := c.addRow(&at, &e, &m); err != nil {
			return status.Errorf(codes.FailedPrecondition, "entry %d, record %d, of table %q: %v", at.Index, m.Ordinal()+1, m.Table(), err)
		}
		c.index = at.Index
		if c.size >= chunkBytes {
			if err := c.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *chunker) addRow(at *record.Origin, e *span.Entry, m *span.Mutation) error {
	if len(c.runs) == 0 || c.runs[len(c.runs)-1].schema != m.SchemaID() {
		b, err := c.batchFor(e, m)
		if err != nil {
			return err
		}
		c.runs = append(c.runs, run{b, b.Len(), b.Len()})
	}
	r := &c.runs[len(c.runs)-1]
	if r.invisible && record.HasRecord(m) {
		if r.schema == 0 {
			return problem.Errorf("it has no schema, so only the column _value can hold it").
				Fix("Add that to the query's schema, or read other tables")
		}
		return problem.Errorf("it has none of the query's columns").
			Fix("Restart the query with the table's columns, or read other tables")
	}
	before := r.Size()
	err := r.Add(at, m)
	r.to++
	c.size += r.Size() - before + len(at.Log) + len(m.Table()) // Arrow repeats these names for each row, unlike a batch
	return err
}

func (c *chunker) batchFor(e *span.Entry, m *span.Mutation) (b *batch, err error) {
	b = c.batches[m.SchemaID()]
	if b != nil {
		return b, nil
	}
	format := record.Untyped
	if schema, known := e.Schema(*m); known {
		format, err = formatOf(schema)
		if err != nil {
			return nil, err
		}
		if !schema.Registered() {
			widen(format.Fields, c.wanted)
		}
	} else if m.SchemaID() != 0 {
		return nil, errors.New("it came without its schema")
	}
	// This union is only for its error, which must call the format's type the table's. The next one puts the
	// wanted columns first.
	if _, err := column.Union(format.Fields, c.wanted); err != nil {
		return nil, problem.Errorf("%w, as the query asks", err).
			Fix("Give a schema with the column as the table has it, or without it, or start after the entry")
	}
	columns, err := column.Union(c.wanted, format.Columns())
	if err != nil {
		return nil, err
	}
	b = &batch{schema: m.SchemaID(), invisible: invisible(format, c.wanted)}
	b.Rows, err = record.NewRows(format, columns)
	if err != nil {
		return nil, err
	}
	c.batches[b.schema] = b
	c.size += 512 * countFields(column.StructOf(columns...)) // about what a new batch takes
	return b, nil
}

// invisible reports whether the reader wants some record columns, and the format has none of them. A reader that
// asks only for Metadata has chosen not to see the records.
func invisible(format record.Format, wanted []column.Field) bool {
	ofRecords := func(f column.Field) bool {
		return column.Find(record.Metadata, f.Name) < 0 && f.Name != record.Rescued.Name
	}
	indexes := column.Indexes(format.Fields)
	ofFormat := func(f column.Field) bool {
		_, found := indexes[f.Name]
		return found
	}
	return slices.ContainsFunc(wanted, ofRecords) && !slices.ContainsFunc(wanted, ofFormat)
}

func (c *chunker) flush() error {
	if len(c.runs) == 0 {
		return nil
	}
	for _, r := range c.runs {
		c.encoder.add(r.Columns, r.from, r.to)
	}
	chunk, err := c.encoder.encode()
	if err != nil {
		return status.Errorf(codes.FailedPrecondition, "entry %d: %v", c.index, err)
	}
	for _, b := range c.batches {
		b.Reset()
	}
	if c.size > 4*chunkBytes { // free the memory that a huge row needed
		clear(c.batches)
		c.encoder = newEncoder(c.wanted)
	} else if len(c.batches) > maxKeptBatches {
		clear(c.batches)
	}
	clear(c.runs)
	c.runs, c.size = c.runs[:0], 0
	return c.send(chunk)
}
