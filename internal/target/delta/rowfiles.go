package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/row/rowindex"
	"github.com/logplayer/logplayer/shard"
)

// rowFiles reads and writes the data files of a table of present rows, for one try at a commit.
type rowFiles struct {
	*stagedFiles
	known *knownFiles
	// unstored are new files that are still in memory, since the same commit may well replace them.
	unstored      map[string]unstoredFile
	unstoredBytes int
	parquet       parquetfile.Writer
}

type unstoredFile struct {
	*add
	data []byte
}

// A table's files are written again without their deleted rows while it is small, so that it needs no deletion vectors,
// which not all readers know. That ends sooner if the files which it has replaced, and still keeps as history, pile up.
const smallTable, maxReplaced = 4 << 20, 64 << 20

// knownFiles is what has been read of a table's files, by their decoded paths. Any of it may be forgotten.
type knownFiles struct {
	rows    rowindex.Set
	vectors map[string]knownVector
}

// A knownVector is the rows of the deletion vector with an id. They are never changed.
type knownVector struct {
	id   string
	rows *roaring.Bitmap
}

func newKnownFiles() *knownFiles { return &knownFiles{vectors: map[string]knownVector{}} }

// keepOnly forgets all files but those of some drafts, which may be nil.
func (k *knownFiles) keepOnly(drafts ...*draft) {
	isNeeded := func(path string) bool {
		return slices.ContainsFunc(drafts, func(d *draft) bool { return d != nil && d.files[path] != nil })
	}
	k.rows.KeepOnly(isNeeded)
	maps.DeleteFunc(k.vectors, func(path string, _ knownVector) bool { return !isNeeded(path) })
}

// deletedIn returns the rows of a file's deletion vector, which must not be changed.
func (f *rowFiles) deletedIn(ctx context.Context, a *add) (*roaring.Bitmap, error) {
	path, id := unescapePath(a.Path), a.Deleted.ID()
	if known, found := f.known.vectors[path]; found && known.id == id {
		return known.rows, nil
	}
	rows, err := readDeleted(ctx, f.bucket, a)
	if err == nil {
		f.known.vectors[path] = knownVector{id, rows}
	}
	return rows, err
}

func readDeleted(ctx context.Context, files bucket.Bucket, a *add) (*roaring.Bitmap, error) {
	rows, err := a.Deleted.Read(func(name string, offset, size int64) ([]byte, error) { return files.GetRange(ctx, name, offset, size) })
	if err != nil {
		return nil, fmt.Errorf("cannot read which rows of %s are deleted: %w", a.Path, err)
	}
	return rows, nil
}

// index reads a file's keys, unless they are known.
func (f *rowFiles) index(ctx context.Context, d *definition, path string, a *add) (err error) {
	if _, found := f.known.rows.Rows(path); found {
		return nil
	}
	batch := column.NewBatch(d.identifyingColumns())
	rows := newIdentifier(d, batch)
	var hashes []rowindex.Hash
	err = f.load(ctx, a, nil, parquetfile.Load{Batch: batch, Columns: column.ByName(batch.Columns), Added: func(int) error {
		hashes = slices.Grow(hashes, batch.Len())
		for row := range batch.Len() {
			hashes = append(hashes, rows.hash(row))
		}
		batch.Reset()
		return nil
	}})
	if err != nil {
		return err
	}
	return f.known.rows.Add(path, hashes)
}

// load reads the rows of a file but for the deleted ones, which may be nil.
func (f *rowFiles) load(ctx context.Context, a *add, deleted *roaring.Bitmap, load parquetfile.Load) error {
	return loadRows(ctx, f.bucket, a, f.unstored[a.Path].data, deleted, load)
}

// loadRows also fills the partition columns. The file's data is nil unless the caller has it.
func loadRows(ctx context.Context, files bucket.Bucket, a *add, data []byte, deleted *roaring.Bitmap, load parquetfile.Load) (err error) {
	name := unescapePath(a.Path)
	source := parquetfile.Source{Size: a.Size, Range: func(offset, size int64) ([]byte, error) { return files.GetRange(ctx, name, offset, size) }}
	if data == nil && a.Size <= smallTable { // one request is quicker than one for each column
		data, err = files.Get(ctx, name)
	}
	if err != nil {
		return err
	}
	if data != nil {
		source = parquetfile.InMemory(data)
	}
	if deleted != nil && !deleted.IsEmpty() {
		load.Skips = deleted.Contains
	}
	added := load.Added
	load.Added = func(first int) error {
		for name, value := range a.PartitionValues {
			if v := load.Columns[name]; v != nil {
				if err := fillPartition(v, value, first, load.Batch.Len()); err != nil {
					return err
				}
			}
		}
		return cmp.Or(context.Cause(ctx), added(first))
	}
	if _, err := load.From(source); err != nil {
		return fmt.Errorf("%s: %w", a.Path, err)
	}
	return nil
}

// writeRows makes a file for each partition that some rows of a batch are in. Nil stands for all rows.
func (f *rowFiles) writeRows(ctx context.Context, d *definition, b *column.Batch, rows []int32) (added []*add, err error) {
	parts, err := d.split(b, rows)
	if errors.Is(err, column.ErrMissingValue) {
		return nil, reject(d.Configuration[tableProperty], unfitPartition(err))
	}
	for i := 0; err == nil && i < len(parts); i++ {
		var a *add
		a, err = f.writePart(ctx, d, b, parts[i])
		added = append(added, a)
	}
	return added, err
}

// writePart also makes the file's index if the table has a key, since every later put looks for its key there.
func (f *rowFiles) writePart(ctx context.Context, d *definition, b *column.Batch, p *part) (*add, error) {
	stored := d.storedColumns(b.Columns)
	if len(stored) == 0 {
		return nil, shard.Reject(errOnlyPartitions)
	}
	file, err := f.parquet.Write(b, stored, p.rows)
	if err != nil {
		return nil, err
	}
	a := &add{PartitionValues: p.values, Stats: statistics(file)}
	f.name(a, latestLayout, file.Data)
	if len(d.key()) > 0 {
		hashes, rows := make([]rowindex.Hash, file.Rows), newIdentifier(d, b)
		for i := range hashes {
			if p.rows == nil {
				hashes[i] = rows.hash(i)
			} else {
				hashes[i] = rows.hash(int(p.rows[i]))
			}
		}
		if err := f.known.rows.Add(a.Path, hashes); err != nil {
			return nil, err
		}
	}
	if f.unstored == nil {
		f.unstored = map[string]unstoredFile{}
	}
	f.unstored[a.Path], f.unstoredBytes = unstoredFile{a, slices.Clone(file.Data)}, f.unstoredBytes+len(file.Data)
	if f.unstoredBytes > 2*smallTable {
		err = f.storeFiles(ctx, func(string) bool { return true })
	}
	return a, err
}

// storeFiles stores some of the new files that are still in memory.
func (f *rowFiles) storeFiles(ctx context.Context, chosen func(path string) bool) error {
	var files []unstoredFile
	for path, file := range f.unstored {
		if chosen(path) {
			files, f.unstoredBytes = append(files, file), f.unstoredBytes-len(file.data)
			delete(f.unstored, path)
		}
	}
	return forEach(files, func(file unstoredFile) error { return f.store(ctx, file.add, file.data) })
}

// forEach calls f for several of some files or tables at a time, and returns the first error.
func forEach[T any](all []T, f func(T) error) error {
	var group errgroup.Group
	group.SetLimit(concurrentWrites)
	for _, each := range all {
		group.Go(func() error { return f(each) })
	}
	return group.Wait()
}

// concurrentWrites is how many small files or commits are written at once. Each mostly waits for its sync or its server.
const concurrentWrites = 8

// An input is a file whose rows are to be written again, but for the deleted ones.
type input struct {
	*add
	deleted *roaring.Bitmap
}

// join writes the rows of files that are in one partition again, in their order.
func (f *rowFiles) join(ctx context.Context, d *definition, inputs []input) (added []*add, err error) {
	batch := column.NewBatch(d.rowColumns())
	err = f.pour(ctx, inputs, parquetfile.Load{Batch: batch, Columns: column.ByName(batch.Columns), Added: func(int) error { return nil }}, func() error {
		a, err := f.writePart(ctx, d, batch, &part{values: inputs[0].PartitionValues})
		added = append(added, a)
		return err
	})
	return added, err
}

// pour loads files into a batch. It calls write and empties the batch whenever that is full, and at the end.
func (f *rowFiles) pour(ctx context.Context, inputs []input, load parquetfile.Load, write func() error) error {
	flush := func() error {
		defer load.Batch.Reset()
		if load.Batch.Len() == 0 {
			return nil
		}
		return write()
	}
	added := load.Added
	load.Added = func(first int) error {
		if err := added(first); err != nil || load.Batch.Size() < rewrittenBytes {
			return err
		}
		return flush()
	}
	for _, in := range inputs {
		if err := f.load(ctx, in.add, in.deleted, load); err != nil {
			return err
		}
	}
	return flush()
}

// rewrittenBytes is the size in memory at which rows that are written again make a file.
const rewrittenBytes = 32 << 20

// usedExtras returns those of `_key` and `_rescued` that a row of a batch has a value for.
func usedExtras(b *column.Batch) (used []column.Field) {
	for _, f := range []column.Field{keyColumn, record.Rescued} {
		if v := b.Column(f.Name); v != nil && slices.Contains(v.State[:b.Len()], column.Set) {
			used = append(used, f)
		}
	}
	return used
}
