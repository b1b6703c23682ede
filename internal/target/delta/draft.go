package delta

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/logplayer/logplayer/internal/target/delta/deletion"
	"github.com/logplayer/logplayer/internal/target/delta/rowindex"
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

// oldestFirst returns the files in an order that does not change from run to run.
func (d *draft) oldestFirst() []*add {
	return slices.SortedFunc(maps.Values(d.files), func(a, b *add) int {
		return cmp.Or(cmp.Compare(a.ModificationTime, b.ModificationTime), cmp.Compare(a.Path, b.Path))
	})
}

// inputs returns files with their deleted rows, which must not be changed.
func (d *draft) inputs(ctx context.Context, f *rowFiles, files []*add) (inputs []input, err error) {
	for _, a := range files {
		deleted := d.deleted[a]
		if deleted == nil {
			deleted, err = f.deletedIn(ctx, a)
		}
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, input{a, deleted})
	}
	return inputs, nil
}

// A removal asks for some of the rows with a hash to be deleted.
type removal struct {
	rowindex.Hash
	count int
}

// remove deletes rows, and counts each off its removal. It goes file by file, so that one index at a time is in the
// processor's cache.
func (d *draft) remove(ctx context.Context, f *rowFiles, removals []removal) error {
	if len(removals) == 0 {
		return nil
	}
	for _, a := range d.files {
		index, err := f.indexOf(ctx, d.definition, a)
		if err != nil {
			return err
		}
		before, err := d.inputs(ctx, f, []*add{a})
		if err != nil {
			return err
		}
		var found []uint32
		var wanted *removal
		take := func(row uint32) bool {
			if !before[0].deleted.Contains(row) {
				found = append(found, row)
				wanted.count--
			}
			return wanted.count > 0
		}
		for i := range removals {
			wanted = &removals[i]
			if wanted.count > 0 {
				if err := index.Find(wanted.Hash, take); err != nil {
					return err
				}
			}
		}
		d.markDeleted(before[0], found, index.Rows())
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

// dropDeletedRows leaves a small table with no deleted rows, or else gives the table the feature for them.
func (d *draft) dropDeletedRows(ctx context.Context, f *rowFiles) error {
	var size int64
	thinned := map[string][]*add{} // by partition
	for _, a := range d.files {
		size += a.Size
		if a.Deleted != nil || d.deleted[a] != nil {
			thinned[string(mustMarshal(a.PartitionValues))] = nil
		}
	}
	def := d.definition
	switch {
	case len(thinned) == 0 || def.hasFeature(deletionsFeature) && def.Configuration[enableDeletions] == "true":
		return nil
	case size > smallTable && def.Configuration[enableDeletions] != "false":
		if !def.hasFeature(deletionsFeature) {
			def = define(def.withFeature(deletionsFeature), def.metadata)
		}
		d.definition = def.with(enableDeletions, "true")
		return nil
	}
	for _, a := range d.oldestFirst() {
		partition := string(mustMarshal(a.PartitionValues))
		_, isThinned := thinned[partition]
		if a.Deleted != nil || d.deleted[a] != nil || isThinned && f.unstored[a.Path] != nil {
			thinned[partition] = append(thinned[partition], a)
		}
	}
	for _, files := range thinned {
		inputs, err := d.inputs(ctx, f, files)
		if err != nil {
			return err
		}
		joined, err := f.join(ctx, def, inputs)
		if err != nil {
			return err
		}
		for _, a := range files {
			d.drop(a)
		}
		d.add(joined...)
	}
	return nil
}

// seal gives each file that has lost rows a new action, whose deletion vector it adds to a file of those.
func (d *draft) seal(ctx context.Context, f *rowFiles, vectors *deletion.File) error {
	for a, rows := range d.deleted {
		next := *a
		next.Deleted = vectors.Add(rows)
		if a.Deleted == nil {
			index, err := f.indexOf(ctx, d.definition, a)
			if err != nil {
				return err
			}
			next.Stats = withWideBounds(a.Stats, index.Rows())
		}
		known := f.known.of(a)
		known.deleted, known.id = rows, next.Deleted.ID()
		d.add(&next)
	}
	clear(d.deleted)
	return f.storeFilesOf(ctx, d)
}

// changesFrom returns the actions that turn a table's files into those of a draft that is sealed.
func (d *draft) changesFrom(files map[string]*add, dataChange bool) (actions []action) {
	now := time.Now().UnixMilli()
	for path, a := range files {
		if d.files[path] != a {
			actions = append(actions, a.removal(now, dataChange))
		}
	}
	for _, a := range d.oldestFirst() {
		if files[unescapePath(a.Path)] != a {
			added := *a
			added.DataChange = dataChange
			actions = append(actions, action{Add: &added})
		}
	}
	return actions
}
