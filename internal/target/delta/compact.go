package delta

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/row/parquetfile"
)

// Files are merged with others of about their size, so a row is written again only a few times.
var sizeTiers = []int64{32 << 10, 512 << 10, 4 << 20}

const (
	minMerged = 16
	// These limit one merge, which holds its input files and its output in memory.
	maxMerged      = 256
	maxMergedBytes = 64 << 20
)

// Merges come in rounds. Another engine's OPTIMIZE fails if one of its files is merged while it runs, so
// it needs the pause between them.
const (
	defaultPause = 2 * time.Minute
	// With this many files in one group, the default pause ends early, since they slow down every reader.
	manyFiles = 1000
)

// A group is files that may be merged with each other.
type group struct {
	layout, partition string
	tier              int
}

func groupOf(a *add) (g group, small bool) {
	tier := slices.IndexFunc(sizeTiers, func(size int64) bool { return a.Size < size })
	name, ours := parseOwnName(a.Path)
	if tier < 0 || !ours || a.Deleted != nil && name.layout != latestLayout {
		return g, false
	}
	return group{name.layout, a.partitionKey(), tier}, true
}

// smallFiles are the candidates for compaction. They are indexed by group, so that a commit need not look at every
// file of a table with many partitions.
type smallFiles struct {
	groups map[group]map[*add]bool
	full   map[group]bool // those with at least minMerged files
}

func newSmallFiles() smallFiles { return smallFiles{map[group]map[*add]bool{}, map[group]bool{}} }

func (s smallFiles) add(a *add) {
	g, small := groupOf(a)
	if !small {
		return
	}
	if s.groups[g] == nil {
		s.groups[g] = map[*add]bool{}
	}
	s.groups[g][a] = true
	if len(s.groups[g]) >= minMerged {
		s.full[g] = true
	}
}

func (s smallFiles) remove(a *add) {
	g, _ := groupOf(a)
	delete(s.groups[g], a)
	if len(s.groups[g]) < minMerged {
		delete(s.full, g)
	}
	if len(s.groups[g]) == 0 {
		delete(s.groups, g)
	}
}

// fullest returns the group with the most files, if any has enough to merge.
func (s smallFiles) fullest() (most group, count int) {
	for g := range s.full {
		if len(s.groups[g]) > count {
			most, count = g, len(s.groups[g])
		}
	}
	return most, count
}

// inputs returns the files for one merge of a group, oldest first.
func (s smallFiles) inputs(g group) []*add {
	files := oldestFirst(maps.Keys(s.groups[g]))
	var size int64
	for i, a := range files {
		size += a.Size
		if size > maxMergedBytes || i == maxMerged {
			return files[:i]
		}
	}
	return files
}

// pauseBetweenMerges is none by default once rows are deleted in place, since any commit then fails an OPTIMIZE.
func (d *definition) pauseBetweenMerges() time.Duration {
	if d.holdsLatest() && d.hasFeature(deletionsFeature) {
		return d.duration(compactionInterval, 0)
	}
	return d.duration(compactionInterval, defaultPause)
}

// untilMerge returns the time until the next merge is due. The pause is measured from a time stored in the table,
// so all daemons that write it pause together.
func (s *snapshot) untilMerge(inRound bool) time.Duration {
	if !s.writable() {
		return forever
	}
	g, count := s.small.fullest()
	pause := s.definition.pauseBetweenMerges()
	switch {
	case count == 0 || pause == forever:
		return forever
	case inRound || count >= manyFiles && s.definition.Configuration[compactionInterval] == "":
		return 0
	}
	var since int64
	if last := s.txns[compactionFence]; last != nil {
		since = last.LastUpdated
	} else {
		since = s.small.inputs(g)[0].ModificationTime
	}
	// A time that is far ahead is from a wrong clock, and must not stop compaction.
	return max(pause-time.Since(time.UnixMilli(since)).Abs(), 0)
}

// compact does one merge if one is due, and returns how long to wait before the next call. The wait is 0 while a
// round of merges continues.
func (s *Store) compact(ctx context.Context, inRound bool) (wait time.Duration, err error) {
	if s.Latest {
		return s.compactLatest(ctx, inRound)
	}
	var staged *stagedFiles
	var inputs []*add
	var layout string
	err = s.withTable(ctx, func(t *table) error {
		wait, err = t.whenDue(ctx, func() time.Duration { return t.untilMerge(inRound) })
		if err == nil && wait == 0 && t.definition.holdsLatest() { // for which the target is no longer set up
			wait = forever
		}
		if err == nil && wait == 0 {
			g, _ := t.small.fullest()
			staged, inputs, layout = t.beginStaging(compactionFence), t.small.inputs(g), g.layout
		}
		return err
	})
	if err == nil && wait == 0 {
		err = s.inCompactionSlot(ctx, func() error { return s.merge(ctx, staged, inputs, layout) })
	}
	if err != nil && !errors.Is(err, errStale) {
		return forever, err
	}
	return wait, nil
}

// whenDue returns how long it is until some work is due. If that is now, the table has just been read, since others may
// have done the work during the pause.
func (t *table) whenDue(ctx context.Context, until func() time.Duration) (time.Duration, error) {
	if wait := until(); wait > 0 {
		return wait, nil
	}
	if err := t.refresh(ctx); err != nil {
		return forever, err
	}
	return until(), nil
}

func (s *shared) inCompactionSlot(ctx context.Context, compact func() error) error {
	select {
	case s.compactions <- struct{}{}:
		defer func() { <-s.compactions }()
		return compact()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Store) merge(ctx context.Context, staged *stagedFiles, inputs []*add, layout string) (err error) {
	contents := make([][]byte, len(inputs))
	for i, a := range inputs {
		contents[i], err = staged.bucket.Get(ctx, a.Path)
		if err != nil {
			return err
		}
	}
	merged, err := parquetfile.Merge(contents)
	if err != nil {
		return fmt.Errorf("cannot merge %s with %d more: %w", inputs[0].Path, len(inputs)-1, err)
	}
	if err := staged.write(ctx, merged, layout, inputs[0].PartitionValues, false); err != nil {
		return err
	}
	return s.commitStaged(ctx, staged, "OPTIMIZE", func(t *table) ([]action, error) {
		actions := []action{t.fenceAction(compactionFence)}
		for _, a := range inputs {
			if !t.has(a.Path, nil) {
				return nil, errStale
			}
			actions = append(actions, a.removal(time.Now().UnixMilli(), false))
		}
		return actions, nil
	})
}
