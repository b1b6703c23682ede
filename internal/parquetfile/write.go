// Package parquetfile writes, merges and reads Parquet files in memory, through Apache Arrow's library.
package parquetfile

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/cespare/xxhash/v2"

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

// A column is shredded and compressed in pieces that stay in the processor's cache.
const (
	partRows  = 2 << 10
	pageBytes = 64 << 10
)

// Write returns a file of some columns of a batch. It has the given rows, or with nil all. It uses
// the room of an earlier file's Data, if it is given that.
func Write(room []byte, batch *column.Batch, columns []*column.Vector, rows []int32) (File, error) {
	var nodes schema.FieldList
	var paths []column.Path
	dense := map[*column.Vector]bool{}
	for _, v := range columns {
		field := v.Field
		dense[v] = rows == nil && v.Dense()
		field.Required = field.Required || dense[v] // which spares it the levels
		nodes, paths = append(nodes, nodeOf(field)), append(paths, v.Paths()...)
	}
	size := batch.Size() / max(batch.Len(), 1) * len(rows)
	if rows == nil {
		size, rows = batch.Size(), make([]int32, batch.Len())
		for i := range rows {
			rows[i] = int32(i)
		}
	}
	var shredder column.Shredder
	return write(rootOf(nodes), slices.Grow(room[:0], size),
		func(i int) traits {
			return traits{bounded: len(paths[i]) == 1 && orderly(paths[i][0]), repetitive: repetitive(paths[i].Last())}
		},
		func(i int, put func(column.Leaf) error) (err error) {
			for from := 0; from < len(rows) && err == nil; from += partRows {
				to := min(from+partRows, len(rows))
				if v := paths[i][0]; dense[v] {
					err = put(shredder.Run(v, from, to))
				} else if leaf, unfit := shredder.Shred(paths[i], rows[from:to]); unfit != nil {
					err = fmt.Errorf("%w: %w", ErrUnfit, unfit)
				} else {
					err = put(leaf)
				}
			}
			return err
		})
}

// The traits of a leaf say whether the footer has its bounds, and whether it gets a dictionary.
type traits struct{ bounded, repetitive bool }

// orderly tells whether bounds would be right. Parquet leaves NaN out of them while engines sort it
// last, and the library leaves out a long bound while it keeps the other.
func orderly(v *column.Vector) bool {
	switch {
	case v.Kind == column.Float:
		return !slices.ContainsFunc(cast[float32](v.U32), isNaN)
	case v.Kind == column.Double:
		return !slices.ContainsFunc(cast[float64](v.U64), isNaN)
	case v.Kind.HasBytes():
		return len(v.Default) <= maxBound && !slices.ContainsFunc(v.U64, func(place uint64) bool { return uint32(place) > maxBound })
	}
	return true
}

const maxBound = 1 << 10

// repetitive judges by the first values.
func repetitive(v *column.Vector) bool {
	const sample = 256
	seen := map[uint64]bool{}
	for slot := 0; v.Kind.HasBytes() && slot < min(len(v.U64), sample); slot++ {
		seen[xxhash.Sum64(v.Bytes(slot))] = true
	}
	return len(seen) <= sample*3/4
}

func isNaN[T float32 | float64](f T) bool { return math.IsNaN(float64(f)) }

// write asks for the parts of each leaf in turn.
func write(root *schema.GroupNode, room []byte, traitsOf func(int) traits, parts func(int, func(column.Leaf) error) error) (File, error) {
	leaves := schema.NewSchema(root)
	options := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Snappy), parquet.WithDictionaryDefault(false),
		parquet.WithDataPageSize(pageBytes), parquet.WithBatchSize(partRows), parquet.WithCreatedBy("logplayer version " + version.String()),
	}
	for i := range leaves.NumColumns() {
		c, traits := leaves.Column(i), traitsOf(i)
		if c.PhysicalType() == parquet.Types.ByteArray && traits.repetitive {
			options = append(options, parquet.WithDictionaryFor(c.Path(), true))
		}
		if !traits.bounded {
			options = append(options, parquet.WithStatsFor(c.Path(), false))
		}
	}
	out := bytes.NewBuffer(room)
	w, err := file.NewParquetWriterWithError(out, root, file.WithWriterProps(parquet.NewWriterProperties(options...)))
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
		_, err = w.WriteBatch(cast[parquet.ByteArray](leaf.Bytes), leaf.Def, leaf.Rep)
	}
	return err
}

// cast views values as those of another type with the same layout.
func cast[To, From any](values []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(values))), len(values))
}
