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
	// batchBytes bounds the columns that one filer has in memory.
	batchBytes = 48 << 20
	// A span gets a filer for each so many bytes, up to one for each core. Less would make files small.
	shareBytes = 12 << 20
)

// A kind of mutation goes into files of its own.
type kind struct {
	schema uint64
	// change is set in another engine's table for a mutation that would be misread without the
	// metadata columns. Only then does such a table get them.
	change bool
}

// A batch is the rows of one kind.
type batch struct {
	*record.Rows
	layout     string
	definition *definition // which it was laid out for
}

// A draft is the commit that a span is becoming.
type draft struct {
	*claim
	mu         sync.Mutex
	definition *definition // with the columns that the span has needed so far
}

// A filer turns a run of entries into data files. It keeps its memory for the next span.
type filer struct {
	*draft
	open, spare map[kind]*batch
	parquet     parquetfile.Writer
}

// file writes the span's data files, and returns the filers that it has used.
func (d *draft) file(ctx context.Context, log string, s span.Span, filers []*filer) ([]*filer, error) {
	entries := 0
	for range s.Entries() {
		entries++
	}
	n := max(min(s.Size()/shareBytes, runtime.GOMAXPROCS(0), entries), 1)
	for len(filers) < n {
		filers = append(filers, new(filer))
	}
	ours := d.definition.ours()
	var group errgroup.Group
	for i, f := range filers[:n] {
		f.draft, f.spare, f.open = d, f.open, map[kind]*batch{}
		group.Go(func() error { return f.file(ctx, log, s, entries*i/n, entries*(i+1)/n, ours) })
	}
	return filers, group.Wait()
}

func (f *filer) file(ctx context.Context, log string, s span.Span, from, to int, ours bool) error {
	// A reseed's rows come before the log's first entry, and go into a table that is empty.
	seeding, place := s.To().LogID() == connector.SeedingID, -1
	var b *batch
	var last kind
	for e := range s.Entries() {
		place++
		if place < from || place >= to {
			continue
		}
		at := record.Place{Log: log, Index: e.Index(), Micros: e.Time().UnixMicro()}
		if seeding {
			at.Index = 0
		}
		for m := range e.Mutations() {
			if seeding && m.Op() == span.OpTruncate {
				continue
			}
			var err error
			if k := (kind{m.SchemaID(), !ours && (m.Op() != span.OpPut || m.Key() != nil)}); b == nil || k != last {
				last = k
				b, err = f.batchFor(k, e, m)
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

func (f *filer) finish(ctx context.Context) error {
	for _, b := range f.open {
		if err := f.flush(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func (f *filer) batchFor(k kind, e span.Entry, m span.Mutation) (b *batch, err error) {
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

// newBatch needs mu.
func (f *filer) newBatch(k kind, e span.Entry, m span.Mutation) (*batch, error) {
	format, err := f.formatOf(e, m)
	if err != nil {
		return nil, err
	}
	schema, known := e.Schema(m)
	fromSource := known && !schema.Registered()
	withMetadata := k.change || f.definition.ours() || fromSource
	var b *batch
	if known {
		b, err = f.definition.newNamedBatch(format, withMetadata)
	} else {
		b, err = f.definition.newBatch(format, withMetadata)
	}
	if err != nil {
		return nil, &mismatch{err, cmp.Or(f.base, f.definition), fromSource}
	}
	f.definition = b.definition
	return b, nil
}

// newNamedBatch is newBatch for a schema's format, whose fields may need columns of other names.
func (d *definition) newNamedBatch(format record.Format, withMetadata bool) (*batch, error) {
	format, named, err := d.name(format)
	if err != nil {
		return nil, err
	}
	return named.newBatch(format, withMetadata)
}

// newBatch lays a batch out for the definition that d becomes with the format's columns.
func (d *definition) newBatch(format record.Format, withMetadata bool) (_ *batch, err error) {
	needed := format.Columns()
	if withMetadata {
		needed = slices.Concat(record.Metadata, needed)
	}
	d, err = d.with(needed)
	if err != nil {
		return nil, err
	}
	var columns []column.Field
	places := column.Places(needed)
	for _, c := range d.columns {
		_, isNeeded := places[c.Name]
		if own := column.Find(record.Metadata, c.Name); isNeeded || own >= 0 && record.Metadata[own].Kind == c.Kind {
			columns = append(columns, c)
		} else if c.Required {
			return nil, fmt.Errorf("the Delta table requires a column %q, which the record's table has not", c.Name)
		}
	}
	rows, err := record.NewRows(format, columns)
	return &batch{Rows: rows, layout: hash(column.Format(columns)), definition: d}, err
}

func (f *filer) formatOf(e span.Entry, m span.Mutation) (record.Format, error) {
	schema, known := e.Schema(m)
	switch {
	case known:
		return record.FormatOf(schema)
	case m.SchemaID() != 0:
		return record.Format{}, errors.New("it came without its schema")
	case f.definition.ours():
		return record.Untyped, nil
	}
	// Another engine has said what the columns are.
	own := func(c column.Field) bool { return record.IsReserved(c.Name) }
	rescue := slices.ContainsFunc(f.definition.columns, func(c column.Field) bool { return c.Name == record.Rescued.Name })
	return record.Format{Fields: slices.DeleteFunc(slices.Clone(f.definition.columns), own), Rescue: rescue}, nil
}

// flush writes a file for each partition that the batch has rows in, and empties it.
func (f *filer) flush(ctx context.Context, b *batch) error {
	defer b.Reset()
	by := b.definition.PartitionColumns
	stored := slices.DeleteFunc(slices.Clone(b.Columns), func(v *column.Vector) bool { return slices.Contains(by, v.Name) })
	if len(stored) == 0 {
		return shard.Reject(errors.New("it has only the columns that the Delta table is partitioned by"))
	}
	parts, err := split(b.Batch, by)
	for i := 0; err == nil && i < len(parts); i++ {
		var file parquetfile.File
		file, err = f.parquet.Write(b.Batch, stored, parts[i].rows)
		if err == nil {
			err = f.write(ctx, file, b.layout, parts[i].values, true)
		}
	}
	if errors.Is(err, column.ErrUnfit) {
		return shard.Reject(err)
	}
	return err
}

type part struct {
	values partition
	rows   []int32 // nil for all
}

func split(b *column.Batch, by []string) (parts []*part, err error) {
	if len(by) == 0 && b.Len() > 0 {
		return []*part{{}}, nil
	}
	vectors, texts, byKey := make([]*column.Vector, len(by)), make([]string, len(by)), map[string]*part{}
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
				return nil, fmt.Errorf("%w: %q is required, and has no value", column.ErrUnfit, v.Name)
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
			byKey[string(key)], parts = p, append(parts, p)
		}
		p.rows = append(p.rows, int32(row))
	}
	return parts, nil
}
