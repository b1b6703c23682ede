// Package parquetfile writes, merges, alters and reads the Parquet files of Delta tables, in memory.
//
// parquet-go supplies the format's structs, Thrift and the value encodings. Its file writer is not used,
// because it takes three to six times the CPU of the pages built here, which come straight from a batch's
// arrays. Its file reader is not used, because it trusts the sizes in a file, so that a damaged one can
// exhaust the daemon's memory.
package parquetfile

import (
	"bytes"
	"encoding/binary"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/base/version"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetpage"
)

// A File is a complete Parquet file with one row group.
type File struct {
	Data []byte
	Rows int
	// Stats describe the primitive fields that are not inside an array or map.
	Stats []ColumnStats
}

// A Writer reuses its memory, so a file's Data is valid only until the next Write. The zero Writer is ready to use.
type Writer struct {
	out      bytes.Buffer
	schema   []format.SchemaElement
	leaves   []leafColumn
	chunks   []format.ColumnChunk // one for each leaf that has been written
	stats    []ColumnStats
	shredder column.Shredder
	chunk    chunkWriter
	allRows  []int32 // 0, 1, 2…
}

var compactProtocol thrift.CompactProtocol

// Write returns a file with the given columns and rows of a batch. The rows must be in ascending order,
// and nil means all of them.
func (w *Writer) Write(batch *column.Batch, columns []*column.Vector, rows []int32) (File, error) {
	if rows == nil {
		for len(w.allRows) < batch.Len() {
			w.allRows = append(w.allRows, int32(len(w.allRows)))
		}
		rows = w.allRows[:batch.Len()]
	}
	fields := make([]column.Field, len(columns))
	for i, v := range columns {
		fields[i] = v.Field
		// A column without nulls is written as required, so that it needs no definition levels.
		fields[i].Required = v.Required || v.Dense(rows)
	}
	if err := w.begin(schemaOf(fields)); err != nil {
		return File{}, err
	}
	writeLeaf := func(leaf column.Leaf) error {
		return w.writeChunk(func(c *chunkWriter) error { return c.put(leaf) })
	}
	for i, v := range columns {
		if err := w.shredder.Shred(v, fields[i].Required, rows, writeLeaf); err != nil {
			return File{}, err
		}
	}
	return w.finish(len(rows))
}

func (w *Writer) begin(schema []format.SchemaElement) (err error) {
	w.out.Reset()
	w.out.WriteString(parquetpage.Magic)
	w.schema, w.chunks, w.stats = schema, w.chunks[:0], nil
	w.leaves, err = leafColumns(schema)
	return err
}

// writeChunk writes the column chunk of the schema's next leaf, with the values that fill puts in it.
func (w *Writer) writeChunk(fill func(*chunkWriter) error) error {
	c := &w.chunk
	c.begin(&w.out, &w.leaves[len(w.chunks)])
	if err := fill(c); err != nil {
		return err
	}
	chunk, err := c.finish()
	w.chunks = append(w.chunks, chunk)
	if c.stats != nil {
		w.stats = append(w.stats, *c.stats)
	}
	return err
}

func (w *Writer) finish(rows int) (File, error) {
	rowGroup := format.RowGroup{Columns: w.chunks, NumRows: int64(rows), FileOffset: int64(len(parquetpage.Magic))}
	// Readers ignore the bounds of a column that does not declare its sort order.
	orders := make([]format.ColumnOrder, len(w.chunks))
	for i := range w.chunks {
		rowGroup.TotalByteSize += w.chunks[i].MetaData.TotalUncompressedSize
		rowGroup.TotalCompressedSize += w.chunks[i].MetaData.TotalCompressedSize
		orders[i].Value = &format.TypeDefinedOrder{}
	}
	data, err := w.writeFooter(&format.FileMetaData{
		Version:      2,
		Schema:       w.schema,
		NumRows:      int64(rows),
		RowGroups:    []format.RowGroup{rowGroup},
		CreatedBy:    "logplayer version " + version.String(),
		ColumnOrders: orders,
	})
	return File{data, rows, w.stats}, err
}

// writeFooter ends the file and returns it.
func (w *Writer) writeFooter(metadata *format.FileMetaData) ([]byte, error) {
	footer, err := thrift.Marshal(&compactProtocol, metadata)
	if err != nil {
		return nil, err
	}
	w.out.Write(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))))
	w.out.WriteString(parquetpage.Magic)
	return w.out.Bytes(), nil
}
