// Package parquetfile writes, merges and reads Parquet files in memory, through Apache Arrow's library.
package parquetfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/logplayer/logplayer/internal/column"
	"github.com/logplayer/logplayer/internal/version"
)

// A File is whole, and has one row group.
type File struct {
	Data []byte
	Rows int
	// Extents are those of the primitive fields that are in no array or map.
	Extents []Extent
}

// ErrUnfit marks rows that lack a required value.
var ErrUnfit = errors.New("a row does not fit the table")

// Write returns a file of some rows of the columns, or with nil of their first n.
func Write(columns []*column.Vector, rows []int32, n int) (File, error) {
	var nodes schema.FieldList
	var leaves []column.Leaf
	for _, v := range columns {
		field, more, err := v.Shred(rows, n)
		if err != nil {
			return File{}, fmt.Errorf("%w: %w", ErrUnfit, err)
		}
		nodes, leaves = append(nodes, nodeOf(field)), append(leaves, more...)
	}
	return write(rootOf(nodes),
		func(i int, c *schema.Column) bool { return orderly(c, leaves[i]) },
		func(i int, put func(column.Leaf) error) error { return put(leaves[i]) })
}

// orderly tells whether the footer may have a column's bounds. Parquet leaves NaN out of them while
// engines sort it last, and the library leaves out a long bound while it keeps the other.
func orderly(c *schema.Column, leaf column.Leaf) bool {
	switch c.PhysicalType() {
	case parquet.Types.Float:
		return !slices.ContainsFunc(cast[float32](leaf.U32), isNaN)
	case parquet.Types.Double:
		return !slices.ContainsFunc(cast[float64](leaf.U64), isNaN)
	}
	return !slices.ContainsFunc(leaf.Bytes, func(b []byte) bool { return len(b) > int(parquet.DefaultMaxStatsSize) })
}

func isNaN[T float32 | float64](f T) bool { return f != f }

// write asks for the parts of each leaf in turn.
func write(root *schema.GroupNode, bounded func(int, *schema.Column) bool, parts func(int, func(column.Leaf) error) error) (File, error) {
	leaves := schema.NewSchema(root)
	options := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Snappy), parquet.WithDictionaryDefault(false),
		parquet.WithBatchSize(8 << 10), parquet.WithCreatedBy("logplayer version " + version.String()),
	}
	for i := range leaves.NumColumns() {
		c := leaves.Column(i)
		if c.PhysicalType() == parquet.Types.ByteArray {
			options = append(options, parquet.WithDictionaryFor(c.Path(), true))
		}
		if !bounded(i, c) {
			options = append(options, parquet.WithStatsFor(c.Path(), false))
		}
	}
	var out bytes.Buffer
	w, err := file.NewParquetWriterWithError(&out, root, file.WithWriterProps(parquet.NewWriterProperties(options...)))
	if err != nil {
		return File{}, err
	}
	group, err := w.AppendRowGroupChecked()
	var extents []Extent
	for i := 0; err == nil && i < leaves.NumColumns(); i++ {
		var chunk file.ColumnChunkWriter
		if chunk, err = group.NextColumn(); err != nil {
			break
		}
		e, flat := Extent{Path: chunk.Descr().ColumnPath(), Type: typeOf(chunk.Descr())}, chunk.Descr().MaxRepetitionLevel() == 0
		err = parts(i, func(leaf column.Leaf) error {
			if flat {
				e.add(leaf)
			}
			return put(chunk, leaf)
		})
		if flat {
			extents = append(extents, e)
		}
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return File{}, err
	}
	return File{out.Bytes(), w.NumRows(), extents}, nil
}

func put(chunk file.ColumnChunkWriter, leaf column.Leaf) (err error) {
	switch w := chunk.(type) {
	case *file.BooleanColumnChunkWriter:
		values := make([]bool, len(leaf.U32))
		for i, bit := range leaf.U32 {
			values[i] = bit != 0
		}
		_, err = w.WriteBatch(values, leaf.Def, leaf.Rep)
	case *file.Int32ColumnChunkWriter:
		_, err = w.WriteBatch(cast[int32](leaf.U32), leaf.Def, leaf.Rep)
	case *file.Int64ColumnChunkWriter:
		_, err = w.WriteBatch(cast[int64](leaf.U64), leaf.Def, leaf.Rep)
	case *file.Float32ColumnChunkWriter:
		_, err = w.WriteBatch(cast[float32](leaf.U32), leaf.Def, leaf.Rep)
	case *file.Float64ColumnChunkWriter:
		_, err = w.WriteBatch(cast[float64](leaf.U64), leaf.Def, leaf.Rep)
	case *file.FixedLenByteArrayColumnChunkWriter:
		_, err = w.WriteBatch(cast[parquet.FixedLenByteArray](leaf.Bytes), leaf.Def, leaf.Rep)
	case *file.ByteArrayColumnChunkWriter:
		for i, value := range leaf.Bytes {
			if value == nil {
				leaf.Bytes[i] = []byte{} // the library's bounds pass over nil
			}
		}
		_, err = w.WriteBatch(cast[parquet.ByteArray](leaf.Bytes), leaf.Def, leaf.Rep)
	}
	return err
}

// cast views values as those of another type with the same layout.
func cast[To, From any](values []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(values))), len(values))
}
