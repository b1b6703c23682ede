package parquetfile

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/logplayer/logplayer/internal/row/column"
)

// guard turns the library's panic over a damaged file into an error.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Parquet file is damaged: %v", cause)
	}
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
	groups := rowGroups(r)
	for i, c := range r.MetaData().Schema.Columns() {
		if visit := visitorFor(c.ColumnPath()); visit != nil {
			if err := scanLeaf(groups, i, c, visit); err != nil {
				return fmt.Errorf("column %s: %w", c.Path(), err)
			}
		}
	}
	return nil
}

// Rows returns how many any engine's file has.
func Rows(data []byte) (_ int64, err error) {
	defer guard(&err)
	r, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return 0, err
	}
	return r.NumRows(), nil
}

func scanLeaf(groups []*file.RowGroupReader, i int, c *schema.Column, visit Visitor) error {
	row, item := -1, 0
	return readLeaf(groups, i, func(leaf column.Leaf) error {
		next := 0
		for level := range leaf.Levels() {
			item++
			if leaf.Rep == nil || leaf.Rep[level] == 0 {
				row, item = row+1, 0
			}
			switch {
			case leaf.Def != nil && int16(leaf.Def[level]) < c.MaxDefinitionLevel():
				continue
			case c.PhysicalType() == parquet.Types.Boolean:
				visit(row, item, leaf.U32[next] != 0)
			case leaf.Data != nil:
				visit(row, item, string(leaf.Bytes(next)))
			case leaf.U32 != nil:
				visit(row, item, int64(int32(leaf.U32[next])))
			default:
				visit(row, item, int64(leaf.U64[next]))
			}
			next++
		}
		return nil
	})
}

// rowGroups returns readers that all leaves should share, since each new one goes over every column.
func rowGroups(r *file.Reader) (groups []*file.RowGroupReader) {
	for g := range r.NumRowGroups() {
		groups = append(groups, r.RowGroup(g))
	}
	return groups
}

// readLeaf gives a leaf in parts.
func readLeaf(groups []*file.RowGroupReader, i int, take func(column.Leaf) error) error {
	for _, group := range groups {
		meta, err := group.MetaData().ColumnChunk(i)
		if err != nil {
			return err
		}
		chunk, err := group.Column(i)
		if err != nil {
			return err
		}
		for left := meta.NumValues(); left > 0 && err == nil; {
			var leaf column.Leaf
			leaf, err = readPart(chunk, min(left, pageLevels))
			if err == nil {
				left, err = left-int64(leaf.Levels()), take(leaf)
			}
		}
		if err := errors.Join(err, chunk.Err(), chunk.Close()); err != nil {
			return err
		}
	}
	return nil
}

// readPart reads up to n levels, and at least one.
func readPart(chunk file.ColumnChunkReader, n int64) (leaf column.Leaf, err error) {
	p := &part{n: n}
	if chunk.Descriptor().MaxDefinitionLevel() > 0 {
		p.def = make([]int16, n)
	}
	if chunk.Descriptor().MaxRepetitionLevel() > 0 {
		p.rep = make([]int16, n)
	}
	var flags []bool
	var texts [][]byte
	switch r := chunk.(type) {
	case *file.BooleanColumnChunkReader:
		flags, err = readValues[bool](r.ReadBatch, p)
	case *file.Int32ColumnChunkReader:
		leaf.U32, err = readValues[uint32](r.ReadBatch, p)
	case *file.Float32ColumnChunkReader:
		leaf.U32, err = readValues[uint32](r.ReadBatch, p)
	case *file.Int64ColumnChunkReader:
		leaf.U64, err = readValues[uint64](r.ReadBatch, p)
	case *file.Float64ColumnChunkReader:
		leaf.U64, err = readValues[uint64](r.ReadBatch, p)
	case *file.ByteArrayColumnChunkReader:
		texts, err = readValues[[]byte](r.ReadBatchInPage, p) // which copies nothing
	case *file.FixedLenByteArrayColumnChunkReader:
		texts, err = readValues[[]byte](r.ReadBatch, p)
	default:
		err = fmt.Errorf("it has the type %v", chunk.Type())
	}
	for _, set := range flags {
		leaf.U32 = append(leaf.U32, 0)
		if set {
			leaf.U32[len(leaf.U32)-1] = 1
		}
	}
	addTexts(&leaf, texts)
	leaf.Def, leaf.Rep = narrow(p.def), narrow(p.rep)
	return leaf, err
}

// addTexts copies a long entry of a dictionary only once, or a small file could fill any memory.
func addTexts(leaf *column.Leaf, texts [][]byte) {
	const long = 64
	places := map[*byte]uint64{}
	for _, text := range texts {
		if len(text) < long {
			leaf.AddBytes(text)
		} else if place, known := places[&text[0]]; known && int(uint32(place)) == len(text) {
			leaf.U64 = append(leaf.U64, place)
		} else {
			leaf.AddBytes(text)
			places[&text[0]] = leaf.U64[len(leaf.U64)-1]
		}
	}
}

// A part is the levels that are being read.
type part struct {
	n        int64
	def, rep []int16
}

func narrow(levels []int16) (narrowed []uint8) {
	for _, level := range levels {
		narrowed = append(narrowed, uint8(level))
	}
	return narrowed
}

func readValues[To, T any](read func(int64, []T, []int16, []int16) (int64, int, error), p *part) ([]To, error) {
	values := make([]T, p.n)
	levels, count, err := read(p.n, values, p.def, p.rep)
	if err == nil && (levels == 0 || p.def == nil && count == 0) {
		err = errors.New("it is cut short")
	}
	p.def, p.rep = p.def[:min(len(p.def), int(levels))], p.rep[:min(len(p.rep), int(levels))]
	return cast[To](values[:count]), err
}
