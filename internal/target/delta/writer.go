package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/problem"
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
	Options
	*stagedFiles
	// wasEmpty means that the table had no files, and laidOut that this commit gives it its partitions.
	wasEmpty, laidOut bool
	mu                sync.Mutex
	definition        *definition // with the columns that the span has needed so far
	rewrite           *rewrite    // nil unless columns may get other types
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
	types := typer{shared: f.shared}
	defer types.close()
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
			if m.SchemaID() == 0 && ours {
				types.give(&m)
			}
			var err error
			k := kind{schema: m.SchemaID(), change: !ours && (m.Op() != span.OpPut || m.Key() != nil)}
			if b == nil || k != last {
				last = k
				b, err = f.batchFor(ctx, types.schemaOf(e, m), k, at)
			}
			if failure, failed := errors.AsType[retypeFailure](err); failed {
				return failure.error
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

// A retypeFailure is an error of a retyping that says nothing against the mutation.
type retypeFailure struct{ error }

// batchFor returns the batch for a kind. If columns may get other types, it changes those that are in the way.
func (f *fileWriter) batchFor(ctx context.Context, schema span.Schema, k kind, at record.Origin) (*batch, error) {
	if k.schema != schema.ID() {
		return nil, errNoSchema
	}
	b, err := f.openBatch(schema, k)
	if f.rewrite == nil || !isRetypable(err) {
		return b, err
	}
	failure := f.retype(ctx, schema, at)
	switch _, refused := errors.AsType[refusal](failure); {
	case refused:
		return nil, fmt.Errorf("%w: %w", err, failure)
	case failure != nil:
		return nil, retypeFailure{failure}
	}
	return f.openBatch(schema, k)
}

func (f *fileWriter) openBatch(schema span.Schema, k kind) (b *batch, err error) {
	b = f.open[k]
	if b != nil {
		return b, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	b = f.spare[k]
	if b == nil || b.definition != f.definition {
		b, err = f.newBatch(schema, k)
		if err != nil {
			return nil, err
		}
	}
	f.open[k] = b
	return b, nil
}

// newBatch must be called with mu held.
func (f *fileWriter) newBatch(schema span.Schema, k kind) (*batch, error) {
	if f.definition.holdsLatest() {
		return nil, otherMode("the present rows of a table", "every change")
	}
	format, err := f.formatOf(schema)
	if err != nil {
		return nil, err
	}
	fromSource := isSources(schema)
	withMetadata := k.change || f.definition.createdByUs() || fromSource
	var b *batch
	if schema.ID() != 0 {
		b, err = f.definition.newNamedBatch(format, withMetadata)
	} else {
		b, err = f.definition.newBatch(format, withMetadata)
	}
	if err != nil {
		return nil, &schemaMismatch{err, cmp.Or(f.base, f.definition), fromSource}
	}
	if len(f.PartitionBy) > 0 && !b.definition.isLaidOutFor(f.PartitionBy) {
		if !f.wasEmpty || !b.definition.createdByUs() || len(b.definition.PartitionColumns) > 0 {
			return nil, needsReseed("the Delta table is partitioned by %q, and not by %v", b.definition.PartitionColumns, f.PartitionBy)
		}
		b.definition, err = b.definition.partitionedBy(f.Options)
		if err != nil {
			return nil, withOwnRemedy(err)
		}
		f.laidOut = true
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
	if i := slices.IndexFunc(needed, func(c column.Field) bool { return d.isDerived(c.Name) }); i >= 0 {
		return nil, fmt.Errorf("the Delta table derives its partition column %q, and the record's table has one of that name", needed[i].Name)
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

func (f *fileWriter) formatOf(schema span.Schema) (record.Format, error) {
	switch {
	case schema.ID() != 0:
		return f.definition.formatOf(schema)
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
	stored := b.definition.storedColumns(b.Columns)
	if len(stored) == 0 {
		return shard.Reject(errOnlyPartitions)
	}
	parts, err := b.definition.split(b.Batch, nil)
	for i := 0; err == nil && i < len(parts); i++ {
		var file parquetfile.File
		file, err = f.parquet.Write(b.Batch, stored, parts[i].rows)
		if err == nil {
			err = f.write(ctx, file, b.layout, parts[i].values, true)
		}
	}
	if errors.Is(err, column.ErrMissingValue) && b.definition.Configuration[partitionProperty] != "" {
		return shard.Reject(unfitPartition(err))
	} else if errors.Is(err, column.ErrMissingValue) {
		return shard.Reject(err)
	}
	return err
}

var errOnlyPartitions = problem.Errorf("it has only the columns that the Delta table is partitioned by").Fix("%s", changePartitionBy)
