package parquetfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/logplayer/logplayer/internal/column"
)

// partLevels is how much of a leaf is in memory at a time.
const partLevels = 8 << 10

// guard turns the library's panic over a damaged file into an error.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Parquet file is damaged: %v", cause)
	}
}

// Merge joins files that Write made from columns of the same types.
func Merge(files [][]byte) (_ File, err error) {
	defer guard(&err)
	var readers []*file.Reader
	var nodes schema.FieldList
	size := 0
	for _, data := range files {
		size += len(data)
		r, err := file.NewParquetReader(bytes.NewReader(data))
		if err != nil {
			return File{}, err
		}
		readers = append(readers, r)
		root := r.MetaData().Schema.Root()
		if !slices.Equal(shapeOf(r), shapeOf(readers[0])) {
			return File{}, errors.New("the files have different columns")
		}
		for i := range root.NumFields() {
			if i == len(nodes) {
				nodes = append(nodes, root.Field(i))
			} else if root.Field(i).RepetitionType() == parquet.Repetitions.Optional {
				nodes[i] = root.Field(i)
			}
		}
	}
	root := rootOf(nodes)
	leaves, present := schema.NewSchema(root), slices.Repeat([]int16{1}, partLevels)
	return write(root, make([]byte, 0, size),
		func(i int) traits {
			return traits{bounded: !slices.ContainsFunc(readers, func(r *file.Reader) bool { return !hasStatistics(r, i) }), repetitive: true}
		},
		func(i int, put func(column.Leaf) error) (err error) {
			for _, r := range readers {
				err = errors.Join(err, readLeaf(r, i, func(leaf column.Leaf) error {
					if leaf.Def == nil && leaves.Column(i).MaxDefinitionLevel() > 0 { // this file had no nulls
						leaf.Def = present[:len(leaf.U32)+len(leaf.U64)+len(leaf.Bytes)]
					}
					return put(leaf)
				}))
			}
			return err
		})
}

func shapeOf(r *file.Reader) (shape []string) {
	for _, c := range r.MetaData().Schema.Columns() {
		shape = append(shape, c.Path(), typeOf(c).String())
	}
	return shape
}

func hasStatistics(r *file.Reader, leaf int) bool {
	chunk, err := r.MetaData().RowGroup(0).ColumnChunk(leaf)
	if err != nil {
		return false
	}
	set, err := chunk.StatsSet()
	return set && err == nil
}

// A Visitor is given a value that is not null, as a bool, int64 or string. In an array or map, item
// counts from 0 in each row.
type Visitor func(row, item int, value any)

// Scan reads any engine's file, leaf by leaf. It passes over a leaf for which it is given no visitor.
func Scan(data []byte, visitorFor func(path []string) Visitor) (err error) {
	defer guard(&err)
	r, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	for i, c := range r.MetaData().Schema.Columns() {
		if visit := visitorFor(c.ColumnPath()); visit != nil {
			if err := scanLeaf(r, i, c, visit); err != nil {
				return fmt.Errorf("column %s: %w", c.Path(), err)
			}
		}
	}
	return nil
}

func scanLeaf(r *file.Reader, i int, c *schema.Column, visit Visitor) error {
	row, item := -1, 0
	return readLeaf(r, i, func(leaf column.Leaf) error {
		next := 0
		for level := range max(len(leaf.Def), len(leaf.U32)+len(leaf.U64)+len(leaf.Bytes)) {
			if item++; leaf.Rep == nil || leaf.Rep[level] == 0 {
				row, item = row+1, 0
			}
			switch {
			case leaf.Def != nil && leaf.Def[level] < c.MaxDefinitionLevel():
				continue
			case c.PhysicalType() == parquet.Types.Boolean:
				visit(row, item, leaf.U32[next] != 0)
			case leaf.U32 != nil:
				visit(row, item, int64(int32(leaf.U32[next])))
			case leaf.U64 != nil:
				visit(row, item, int64(leaf.U64[next]))
			default:
				visit(row, item, string(leaf.Bytes[next]))
			}
			next++
		}
		return nil
	})
}

// readLeaf gives a leaf in parts.
func readLeaf(r *file.Reader, i int, take func(column.Leaf) error) error {
	for g := range r.NumRowGroups() {
		meta, err := r.MetaData().RowGroup(g).ColumnChunk(i)
		if err != nil {
			return err
		}
		chunk, err := r.RowGroup(g).Column(i)
		if err != nil {
			return err
		}
		for left := meta.NumValues(); left > 0 && err == nil; left -= partLevels {
			var leaf column.Leaf
			if leaf, err = readPart(chunk, min(left, partLevels)); err == nil {
				err = take(leaf)
			}
		}
		if err := errors.Join(err, chunk.Err(), chunk.Close()); err != nil {
			return err
		}
	}
	return nil
}

func readPart(chunk file.ColumnChunkReader, n int64) (leaf column.Leaf, err error) {
	if chunk.Descriptor().MaxDefinitionLevel() > 0 {
		leaf.Def = make([]int16, n)
	}
	if chunk.Descriptor().MaxRepetitionLevel() > 0 {
		leaf.Rep = make([]int16, n)
	}
	switch r := chunk.(type) {
	case *file.BooleanColumnChunkReader:
		var values []bool
		values, err = readValues[bool](r.ReadBatch, n, leaf)
		leaf.U32 = make([]uint32, len(values))
		for i, set := range values {
			if set {
				leaf.U32[i] = 1
			}
		}
	case *file.Int32ColumnChunkReader:
		leaf.U32, err = readValues[uint32](r.ReadBatch, n, leaf)
	case *file.Float32ColumnChunkReader:
		leaf.U32, err = readValues[uint32](r.ReadBatch, n, leaf)
	case *file.Int64ColumnChunkReader:
		leaf.U64, err = readValues[uint64](r.ReadBatch, n, leaf)
	case *file.Float64ColumnChunkReader:
		leaf.U64, err = readValues[uint64](r.ReadBatch, n, leaf)
	case *file.ByteArrayColumnChunkReader:
		leaf.Bytes, err = readValues[[]byte](r.ReadBatch, n, leaf)
		for i, value := range leaf.Bytes {
			if value == nil {
				leaf.Bytes[i] = []byte{} // the library's bounds pass over nil
			}
		}
	case *file.FixedLenByteArrayColumnChunkReader:
		leaf.Bytes, err = readValues[[]byte](r.ReadBatch, n, leaf)
	default:
		err = fmt.Errorf("it has the type %v", chunk.Type())
	}
	return leaf, err
}

func readValues[To, T any](read func(int64, []T, []int16, []int16) (int64, int, error), n int64, leaf column.Leaf) ([]To, error) {
	values := make([]T, n)
	levels, count, err := read(n, values, leaf.Def, leaf.Rep)
	if err == nil && levels != n {
		err = errors.New("it is cut short")
	}
	return cast[To](values[:count]), err
}
