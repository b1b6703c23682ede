package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

const (
	// batchBytes limits the rows that one fileWriter holds in memory.
	batchBytes = 48 << 20
	// A span gets one fileWriter for this many bytes, up to one for each core. More writers would make the files
	// small.
	bytesPerWriter = 12 << 20
)

// A kind groups the mutations that can share a data file.
type kind struct {
	schema uint64
	// change is set, in a table that another engine created, for a mutation that would be misread without the metadata
	// columns. Such a table only gets those columns when it needs them.
	change bool
}

// A batch is the rows of one kind.
type batch struct {
	*record.Rows
	layout     string
	definition *definition // the one that its columns were chosen for
}

// A pendingCommit collects the data files and new columns of one span.
type pendingCommit struct {
	*stagedFiles
	mu         sync.Mutex
	definition *definition // with the columns that the span has needed so far
	rewrite    *rewrite    // nil unless columns may get other types
}

// A fileWriter turns a range of entries into data files. It keeps its memory for the next span.
type fileWriter struct {
	*pendingCommit
	open, spare map[kind]*batch
	parquet     parquetfile.Writer
}

// writeFiles writes the span's data files in parallel. It returns the writers, for the next span to reuse.
func (d *pendingCommit) writeFiles(ctx context.Context, log string, s span.Span, writers []*fileWriter) ([]*fileWriter, error) {
	entries := 0
	for range s.Entries() {
		entries++
	}
	n := max(min(s.Size()/bytesPerWriter, runtime.GOMAXPROCS(0), entries), 1)
	if d.rewrite != nil { // a retyping comes between two mutations, so they must be written in order
		n = 1
	}
	for len(writers) < n {
		writers = append(writers, new(fileWriter))
	}
	ours := d.definition.createdByUs()
	var group errgroup.Group
	for i, f := range writers[:n] {
		f.pendingCommit, f.spare, f.open = d, f.open, map[kind]*batch{}
		group.Go(func() error { return f.writeEntries(ctx, log, s, entries*i/n, entries*(i+1)/n, ours) })
	}
	return writers, group.Wait()
}

func (f *fileWriter) writeEntries(ctx context.Context, log string, s span.Span, from, to int, ours bool) error {
	// A reseed's rows come before the log's first entry, and go into a table that is empty.
	seeding, place := s.To().LogID() == connector.SeedingID, -1
	var b *batch
	var last kind
	for e := range s.Entries() {
		place++
		if place < from || place >= to {
			continue
		}
		at := record.Origin{Log: log, Index: e.Index(), Micros: e.Time().UnixMicro()}
		if seeding {
			at.Index = 0
		}
		for m := range e.Mutations() {
			if seeding && m.Op() == span.OpTruncate {
				continue
			}
			var err error
			k := kind{schema: m.SchemaID(), change: !ours && (m.Op() != span.OpPut || m.Key() != nil)}
			if b == nil || k != last {
				last = k
				b, err = f.batchFor(k, e, m)
			}
			if err != nil && f.rewrite != nil && isRetypable(err) {
				failure := f.retype(ctx, log, e, m)
				switch _, refused := errors.AsType[refusal](failure); {
				case refused:
					err = fmt.Errorf("%w: %w", err, failure)
				case failure != nil:
					return failure
				default:
					b, err = f.batchFor(k, e, m)
				}
			}
			if err == nil {
				err = b.Add(&at, &m)
			}
			if err != nil {
				return shard.Reject(fmt.Errorf("record %d, of table %q: %w", m.Ordinal()+1, m.Table(), err))
			}
			if b.Size()*len(f.open) > batchBytes {
				if err := f.flush(ctx, b); err != nil {
					return err
				}
			}
		}
	}
	return f.finish(ctx)
}

func (f *fileWriter) finish(ctx context.Context) error {
	for _, b := range f.open {
		if err := f.flush(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func (f *fileWriter) batchFor(k kind, e span.Entry, m span.Mutation) (b *batch, err error) {
	b = f.open[k]
	if b != nil {
		return b, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	b = f.spare[k]
	if b == nil || b.definition != f.definition {
		b, err = f.newBatch(k, e, m)
		if err != nil {
			return nil, err
		}
	}
	f.open[k] = b
	return b, nil
}

// newBatch must be called with mu held.
func (f *fileWriter) newBatch(k kind, e span.Entry, m span.Mutation) (*batch, error) {
	format, err := f.formatOf(e, m)
	if err != nil {
		return nil, err
	}
	schema, known := e.Schema(m)
	fromSource := known && !schema.Registered()
	withMetadata := k.change || f.definition.createdByUs() || fromSource
	var b *batch
	if known {
		b, err = f.definition.newNamedBatch(format, withMetadata)
	} else {
		b, err = f.definition.newBatch(format, withMetadata)
	}
	if err != nil {
		return nil, &schemaMismatch{err, cmp.Or(f.base, f.definition), fromSource}
	}
	f.definition = b.definition
	return b, nil
}

// newNamedBatch is newBatch for a schema's format, whose fields may have to go to columns with other names.
func (d *definition) newNamedBatch(format record.Format, withMetadata bool) (*batch, error) {
	format, named, err := d.nameColumns(format)
	if err != nil {
		return nil, err
	}
	return named.newBatch(format, withMetadata)
}

// newBatch returns a batch for a format. The batch's definition is d with any columns added that the format needs.
func (d *definition) newBatch(format record.Format, withMetadata bool) (_ *batch, err error) {
	needed := format.Columns()
	if withMetadata {
		needed = slices.Concat(record.Metadata, needed)
	}
	d, err = d.withColumns(needed)
	if err != nil {
		return nil, err
	}
	var columns []column.Field
	indexes := column.Indexes(needed)
	for _, c := range d.columns {
		_, isNeeded := indexes[c.Name]
		i := column.Find(record.Metadata, c.Name)
		isMetadata := i >= 0 && record.Metadata[i].Kind == c.Kind
		if isNeeded || isMetadata {
			columns = append(columns, c)
		} else if c.Required {
			return nil, fmt.Errorf("the Delta table requires a column %q, which the record's table has not", c.Name)
		}
	}
	rows, err := record.NewRows(format, columns)
	return &batch{Rows: rows, layout: hash(column.Format(columns)), definition: d}, err
}

func (f *fileWriter) formatOf(e span.Entry, m span.Mutation) (record.Format, error) {
	schema, known := e.Schema(m)
	switch {
	case known:
		return record.FormatOf(schema)
	case m.SchemaID() != 0:
		return record.Format{}, errors.New("it came without its schema")
	case f.definition.createdByUs():
		return record.Untyped, nil
	}
	// Another engine created the table, so a value without a schema is read as JSON with the table's columns.
	own := func(c column.Field) bool { return record.IsReserved(c.Name) }
	rescue := slices.ContainsFunc(f.definition.columns, func(c column.Field) bool { return c.Name == record.Rescued.Name })
	return record.Format{Fields: slices.DeleteFunc(slices.Clone(f.definition.columns), own), Rescue: rescue}, nil
}

// flush writes a file for each partition that the batch has rows in, and empties it.
func (f *fileWriter) flush(ctx context.Context, b *batch) error {
	defer b.Reset()
	by := b.definition.PartitionColumns
	stored := slices.DeleteFunc(slices.Clone(b.Columns), func(v *column.Vector) bool { return slices.Contains(by, v.Name) })
	if len(stored) == 0 {
		return shard.Reject(errors.New("it has only the columns that the Delta table is partitioned by"))
	}
	parts, err := splitByPartition(b.Batch, by)
	for i := 0; err == nil && i < len(parts); i++ {
		var file parquetfile.File
		file, err = f.parquet.Write(b.Batch, stored, parts[i].rows)
		if err == nil {
			err = f.write(ctx, file, b.layout, parts[i].values, true)
		}
	}
	if errors.Is(err, column.ErrMissingValue) {
		return shard.Reject(err)
	}
	return err
}

type part struct {
	values partition
	rows   []int32 // nil for all
}

// splitByPartition groups a batch's rows by their values in the partition columns.
func splitByPartition(b *column.Batch, by []string) (parts []*part, err error) {
	if len(by) == 0 && b.Len() > 0 {
		return []*part{{}}, nil
	}
	vectors := make([]*column.Vector, len(by))
	texts := make([]string, len(by))
	byKey := map[string]*part{}
	for i, name := range by {
		vectors[i] = b.Column(name)
	}
	var key []byte
	for row := range b.Len() {
		key = key[:0]
		for i, v := range vectors {
			texts[i] = ""
			if v != nil && v.Valid(row) { // Delta takes an empty partition value for null
				texts[i] = v.Text(row)
			}
			if texts[i] == "" && v != nil && v.Required {
				return nil, fmt.Errorf("%w: %q is required, and has no value", column.ErrMissingValue, v.Name)
			}
			key = strconv.AppendQuote(key, texts[i])
		}
		p := byKey[string(key)]
		if p == nil {
			p = &part{values: partition{}}
			for i, name := range by {
				p.values[name] = nil
				if texts[i] != "" {
					p.values[name] = new(texts[i])
				}
			}
			byKey[string(key)] = p
			parts = append(parts, p)
		}
		p.rows = append(p.rows, int32(row))
	}
	return parts, nil
}
