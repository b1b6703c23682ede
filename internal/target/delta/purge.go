package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
)

// A table of present rows is compacted for two reasons: its small files are merged, and a file that has lost many of its
// rows is written again without them. Deliveries go on meanwhile. The rows that they delete from the old files are deleted
// from the new ones when those are committed.
const (
	// A file is purged once it has lost a quarter of its rows. So a reader reads a third more rows than the table has at
	// most, and a row that is changed costs three more that are written again.
	purgedShare = 0.25
	// Smaller files are left to the merges.
	minPurged = 512 << 10
	// A purge takes other files of the partition along that are halfway there, up to this size. Its files would otherwise
	// get smaller each time.
	purgedBytes = 16 << 20
)

func deletedShare(a *add) float64 {
	if a.Deleted == nil || a.Size < minPurged {
		return 0
	}
	return float64(a.Deleted.Rows()) / float64(a.Deleted.Rows()+a.rows())
}

// filesToPurge returns none unless one has lost enough rows.
func (s *snapshot) filesToPurge() (files []*add) {
	shares := map[*add]float64{}
	for _, a := range s.files {
		if share := deletedShare(a); share >= purgedShare/2 {
			shares[a] = share
		}
	}
	var size int64
	for _, a := range slices.SortedFunc(maps.Keys(shares), func(a, b *add) int { return cmp.Compare(shares[b], shares[a]) }) {
		isFirst := files == nil && shares[a] >= purgedShare
		if isFirst || files != nil && size+a.Size <= purgedBytes && a.partitionKey() == files[0].partitionKey() {
			files, size = append(files, a), size+a.Size
		}
	}
	return files
}

// nextCompaction returns the files of one, or how long it is until one is due. Merges come first, since a commit costs more
// with each file.
func (s *snapshot) nextCompaction(inRound bool) (files []*add, wait time.Duration) {
	if !s.writable() || !s.definition.holdsLatest() || s.definition.pauseBetweenMerges() == forever {
		return nil, forever
	}
	wait = s.untilMerge(inRound)
	if wait == 0 {
		g, _ := s.small.fullest()
		return s.small.inputs(g), 0
	}
	files = s.filesToPurge()
	if files != nil {
		wait = 0
	}
	return files, wait
}

// compactLatest is compact for a table of present rows.
func (s *Store) compactLatest(ctx context.Context, inRound bool) (wait time.Duration, err error) {
	err = s.withTable(ctx, func(t *table) (err error) {
		wait, err = t.whenDue(ctx, func() time.Duration { _, wait := t.nextCompaction(inRound); return wait })
		return err
	})
	if err == nil && wait == 0 {
		err = s.inCompactionSlot(ctx, func() error { return s.purge(ctx) })
	}
	if err != nil && !errors.Is(err, errStale) {
		return forever, err
	}
	return wait, nil
}

func (s *Store) purge(ctx context.Context) error {
	var files []*add
	rows := &rowFiles{known: newKnownFiles()}
	defer rows.known.keepOnly()
	err := s.withTable(ctx, func(t *table) error {
		files, _ = t.nextCompaction(true)
		rows.stagedFiles = t.beginStaging(compactionFence)
		return nil
	})
	if err != nil || files == nil {
		return err
	}
	inputs, err := new(draft).inputs(ctx, rows, files)
	if err != nil {
		return err
	}
	outputs, err := rows.join(ctx, rows.base, inputs)
	if err == nil {
		err = rows.storeFiles(ctx, func(string) bool { return true })
	}
	if err != nil {
		rows.discard(ctx)
		return err
	}
	return s.commitPurge(ctx, rows, inputs, outputs)
}

func (s *Store) commitPurge(ctx context.Context, rows *rowFiles, inputs []input, outputs []*add) error {
	e, err := s.beginEdit(ctx, compactionFence, func(t *table, _ *edit) error {
		isGone := func(in input) bool { return t.files[unescapePath(in.Path)] == nil }
		if !rows.canCommit(t.snapshot) || slices.ContainsFunc(inputs, isGone) {
			return errStale
		}
		return nil
	})
	if err != nil {
		rows.discard(ctx)
		return err
	}
	defer e.release()
	if err := cmp.Or(e.rows.known.rows.TakeAll(&rows.known.rows), e.replace(ctx, inputs, outputs)); err != nil {
		return err
	}
	actions, err := e.seal(ctx, false)
	if err != nil {
		return err
	}
	return e.commit(ctx, rows.stagedFiles, "OPTIMIZE", func(t *table) []action { return append(actions, t.fenceAction(compactionFence)) })
}

// replace puts files in the place of those that they were joined from, less the rows that have been deleted since.
func (e *edit) replace(ctx context.Context, inputs []input, outputs []*add) error {
	var late []uint32 // by their places among all the rows that were joined
	var joined uint32
	for _, was := range inputs {
		a := e.shown.files[unescapePath(was.Path)]
		now, err := e.rows.deletedIn(ctx, a)
		if err != nil {
			return err
		}
		if !roaring.AndNot(was.deleted, now).IsEmpty() { // a RESTORE has brought rows back
			return errStale
		}
		for _, row := range roaring.AndNot(now, was.deleted).ToArray() {
			late = append(late, joined+row-uint32(was.deleted.Rank(row)))
		}
		joined += uint32(was.rows())
		e.shown.drop(a)
	}
	e.shown.add(outputs...)
	var first uint32
	for _, a := range outputs {
		var own []uint32
		for ; len(late) > 0 && late[0] < first+uint32(a.rows()); late = late[1:] {
			own = append(own, late[0]-first)
		}
		e.shown.markDeleted(input{a, roaring.New()}, own, int(a.rows()))
		first += uint32(a.rows())
	}
	if first != joined {
		return fmt.Errorf("the statistics of %s and %d more files count %d rows, and they have %d", inputs[0].Path, len(inputs)-1, joined, first)
	}
	return nil
}
