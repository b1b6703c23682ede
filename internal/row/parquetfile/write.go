// Package parquetfile writes, merges and reads Parquet files in memory.
//
// Apache Arrow's library reads them, and writes their schemas, page headers and footers. parquet-go's
// packs levels and indexes. What goes into each page is chosen here, since Arrow's column writers
// take two or three times as long.
package parquetfile

import (
	"bytes"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/logplayer/logplayer/internal/base/version"
	"github.com/logplayer/logplayer/internal/row/column"
)

// A File is whole, and has one row group.
type File struct {
	Data []byte
	Rows int
	// Extents are those of the primitive fields that are in no array or map.
	Extents []Extent
}

// A Writer keeps its memory, so a file's Data lasts until the next. The zero Writer is ready.
type Writer struct {
	out      sink
	footer   *metadata.FileMetaDataBuilder
	group    *metadata.RowGroupMetaDataBuilder
	extents  []Extent
	shredder column.Shredder
	chunk    chunk
	all      []int32 // 0, 1, 2…
}

type sink struct{ bytes.Buffer }

func (s *sink) Tell() int64 { return int64(s.Len()) }

const magic = "PAR1"

// Write returns a file of some columns of a batch. It has the given rows, which must rise, or with nil all.
func (w *Writer) Write(batch *column.Batch, columns []*column.Vector, rows []int32) (File, error) {
	if rows == nil {
		for len(w.all) < batch.Len() {
			w.all = append(w.all, int32(len(w.all)))
		}
		rows = w.all[:batch.Len()]
	}
	var nodes schema.FieldList
	for _, v := range columns {
		field := v.Field
		field.Required = field.Required || v.Dense(rows) // which spares it the levels
		nodes = append(nodes, nodeOf(field))
	}
	w.begin(nodes)
	for i, v := range columns {
		err := w.shredder.Shred(v, nodes[i].RepetitionType() == parquet.Repetitions.Required, rows, func(leaf column.Leaf) error {
			return w.nextLeaf(func(c *chunk) error { return c.put(leaf) })
		})
		if err != nil {
			return File{}, err
		}
	}
	return w.finish(len(rows))
}

func (w *Writer) begin(nodes schema.FieldList) {
	properties := parquet.NewWriterProperties(parquet.WithCompression(codec), parquet.WithCreatedBy("logplayer version "+version.String()))
	w.footer = metadata.NewFileMetadataBuilder(schema.NewSchema(rootOf(nodes)), properties, nil)
	w.group, w.extents = w.footer.AppendRowGroup(), nil
	w.out.Reset()
	w.out.WriteString(magic)
}

// nextLeaf writes the chunk of the schema's next leaf.
func (w *Writer) nextLeaf(fill func(*chunk) error) error {
	c := &w.chunk
	err := c.begin(&w.out, w.group.NextColumnChunk())
	if err == nil {
		err = fill(c)
	}
	if err == nil {
		err = c.finish()
	}
	if c.extent != nil {
		w.extents = append(w.extents, *c.extent)
	}
	return err
}

func (w *Writer) finish(rows int) (File, error) {
	w.group.SetNumRows(rows)
	if err := w.group.Finish(0, 0); err != nil {
		return File{}, err
	}
	footer, err := w.footer.Finish()
	if err != nil {
		return File{}, err
	}
	size, err := footer.WriteTo(&w.out, nil)
	w.out.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(size)), magic...))
	return File{w.out.Bytes(), rows, w.extents}, err
}
