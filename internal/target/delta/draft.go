package delta

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/logplayer/logplayer/internal/row/deletion"
	"github.com/logplayer/logplayer/internal/row/rowindex"
)

// A draft is the next version of a table of present rows, or of the copy that is to replace its rows. An entry may change
// rows, then the columns, and then rows again, so each step works on the draft and only its outcome is committed.
type draft struct {
	definition *definition
	files      map[string]*add // by decoded path
	// deleted has all the deleted rows of each file that has lost some since its action was made.
	deleted map[*add]*roaring.Bitmap
	// pending are the mutations that are not yet in files.
	pending *pendingRows
}

func newDraft(d *definition, files map[string]*add) *draft {
	next := &draft{definition: d, files: make(map[string]*add, len(files)), deleted: map[*add]*roaring.Bitmap{}}
	maps.Copy(next.files, files)
	return next
}

func (d *draft) add(files ...*add) {
	for _, a := range files {
		d.files[unescapePath(a.Path)] = a
	}
}

func (d *draft) drop(a *add) {
	delete(d.files, unescapePath(a.Path))
	delete(d.deleted, a)
}

// oldestFirst returns files in an order that does not change from run to run.
func oldestFirst(files iter.Seq[*add]) []*add {
	return slices.SortedFunc(files, func(a, b *add) int {
		return cmp.Or(cmp.Compare(a.ModificationTime, b.ModificationTime), cmp.Compare(a.Path, b.Path))
	})
}

// input returns a file with its deleted rows, which must not be changed.
func (d *draft) input(ctx context.Context, f *rowFiles, a *add) (in input, err error) {
	in = input{a, d.deleted[a]}
	if in.deleted == nil {
		in.deleted, err = f.deletedIn(ctx, a)
	}
	return in, err
}

func (d *draft) inputs(ctx context.Context, f *rowFiles, files []*add) (inputs []input, err error) {
	inputs = make([]input, len(files))
	for i := 0; err == nil && i < len(files); i++ {
		inputs[i], err = d.input(ctx, f, files[i])
	}
	return inputs, err
}

// remove deletes rows with some hashes: of each, up to its count.
func (d *draft) remove(ctx context.Context, f *rowFiles, hashes []rowindex.Hash, counts []int) (err error) {
	if len(hashes) == 0 {
		return nil
	}
	for path, a := range d.files {
		if err := f.index(ctx, d.definition, path, a); err != nil {
			return err
		}
	}
	type finds struct {
		input
		rows []uint32
	}
	byPath := map[string]*finds{}
	failure := f.known.rows.Find(hashes, func(i int, path string, row uint32) bool {
		in := byPath[path]
		if a := d.files[path]; in == nil && a != nil && err == nil {
			in = new(finds)
			in.input, err = d.input(ctx, f, a)
			byPath[path] = in
		}
		if err == nil && in != nil && counts[i] > 0 && !in.deleted.Contains(row) {
			in.rows = append(in.rows, row)
			counts[i]--
		}
		return counts[i] > 0
	})
	if err := cmp.Or(err, failure); err != nil {
		return err
	}
	for path, in := range byPath {
		all, _ := f.known.rows.Rows(path)
		d.markDeleted(in.input, in.rows, all)
	}
	return nil
}

// markDeleted deletes more of a file's rows, of which it has a number in all.
func (d *draft) markDeleted(in input, rows []uint32, all int) {
	if len(rows) == 0 {
		return
	}
	if d.deleted[in.add] == nil {
		d.deleted[in.add] = in.deleted.Clone()
	}
	slices.Sort(rows)
	d.deleted[in.add].AddMany(rows)
	if int(d.deleted[in.add].GetCardinality()) == all {
		d.drop(in.add)
	}
}

// dropDeletedRows leaves a small table with no deleted rows, or else gives the table the feature for them. Replaced is the
// size of the files that only its history has.
func (d *draft) dropDeletedRows(ctx context.Context, f *rowFiles, replaced int64) error {
	def := d.definition
	if def.hasFeature(deletionsFeature) && def.Configuration[enableDeletions] == "true" {
		return nil
	}
	var size int64
	thinned := map[string][]*add{} // by partition
	for _, a := range d.files {
		size += a.Size
		if a.Deleted != nil || d.deleted[a] != nil {
			thinned[a.partitionKey()] = append(thinned[a.partitionKey()], a)
		}
	}
	if len(thinned) > 0 && (size > smallTable || replaced > maxReplaced) && def.Configuration[enableDeletions] != "false" {
		if !def.hasFeature(deletionsFeature) {
			def = define(def.withFeature(deletionsFeature), def.metadata)
		}
		d.definition = def.with(enableDeletions, "true")
		return nil
	}
	for path, file := range f.unstored { // the new rows go into the same file
		a := d.files[path]
		if others := thinned[file.partitionKey()]; a != nil && others != nil && d.deleted[a] == nil {
			thinned[a.partitionKey()] = append(others, a)
		}
	}
	for _, files := range thinned {
		if err := d.join(ctx, f, files); err != nil {
			return err
		}
	}
	return nil
}

// join replaces files of one partition with as few as hold their rows.
func (d *draft) join(ctx context.Context, f *rowFiles, files []*add) error {
	inputs, err := d.inputs(ctx, f, oldestFirst(slices.Values(files)))
	if err != nil {
		return err
	}
	joined, err := f.join(ctx, d.definition, inputs)
	if err != nil {
		return err
	}
	for _, a := range files {
		d.drop(a)
	}
	d.add(joined...)
	return nil
}

// mergeSmallFiles is the compaction of a copy, which adds a file to each of its partitions with each commit.
func (d *draft) mergeSmallFiles(ctx context.Context, f *rowFiles) error {
	small := newSmallFiles()
	for _, a := range d.files {
		small.add(a)
	}
	for g := range small.full {
		if err := d.join(ctx, f, small.inputs(g)); err != nil {
			return err
		}
	}
	return nil
}

// seal gives each file that has lost rows a new action, whose deletion vector it adds to a file of those.
func (d *draft) seal(ctx context.Context, f *rowFiles, vectors *deletion.File) error {
	for a, rows := range d.deleted {
		path, next := unescapePath(a.Path), *a
		next.Deleted = vectors.Add(rows)
		if a.Deleted == nil {
			if err := f.index(ctx, d.definition, path, a); err != nil {
				return err
			}
			all, _ := f.known.rows.Rows(path)
			next.Stats, next.storedRows = withWideBounds(a.Stats, all), int64(all)
		}
		f.known.vectors[path] = knownVector{next.Deleted.ID(), rows}
		d.add(&next)
	}
	clear(d.deleted)
	return f.storeFiles(ctx, func(path string) bool { return d.files[path] != nil })
}

// changesFrom returns the actions that turn a table's files into those of a draft that is sealed.
func (d *draft) changesFrom(files map[string]*add, dataChange bool) (actions []action) {
	now := time.Now().UnixMilli()
	for path, a := range files {
		if d.files[path] != a {
			actions = append(actions, a.removal(now, dataChange))
		}
	}
	var added []*add
	for path, a := range d.files {
		if files[path] != a {
			next := *a
			next.DataChange = dataChange
			added = append(added, &next)
		}
	}
	for _, a := range oldestFirst(slices.Values(added)) {
		actions = append(actions, action{Add: a})
	}
	return actions
}
