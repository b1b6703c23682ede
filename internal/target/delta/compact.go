package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/parquetfile"
)

// Files are merged with others of about their size, so a row is written again only a few times.
var tiers = []int64{32 << 10, 512 << 10, 4 << 20}

const (
	minMerged = 16
	// These bound one merge, which has its files and their sum in memory.
	maxMerged      = 256
	maxMergedBytes = 64 << 20
)

func tierOf(a *add) int {
	return slices.IndexFunc(tiers, func(size int64) bool { return a.Size < size })
}

func isSmall(a *add) bool { return tierOf(a) >= 0 && fileName.MatchString(a.Path) }

// mergeable returns files to merge, oldest first, and their layout.
func (s *snapshot) mergeable() (files []*add, layout string) {
	type group struct {
		layout, partition string
		tier              int
	}
	if len(s.small) < minMerged {
		return nil, ""
	}
	groups := map[group][]*add{}
	for _, a := range s.small {
		name, _ := parseName(a.Path)
		g := group{name.layout, string(mustMarshal(a.PartitionValues)), tierOf(a)}
		if groups[g] = append(groups[g], a); len(groups[g]) >= max(minMerged, len(files)) {
			files, layout = groups[g], g.layout
		}
	}
	slices.SortFunc(files, func(a, b *add) int { return cmp.Compare(a.ModificationTime, b.ModificationTime) })
	var size int64
	for i, a := range files {
		if size += a.Size; size > maxMergedBytes || i == maxMerged {
			return files[:i], layout
		}
	}
	return files, layout
}

// compact makes one merge, if there is one to make.
func (s *Store) compact(ctx context.Context) (more bool, err error) {
	var c *claim
	var inputs []*add
	var layout string
	err = s.inTurn(ctx, func(t *table) error {
		if t.writable() {
			c = t.claim(compactionFence)
			inputs, layout = t.mergeable()
		}
		return nil
	})
	if err != nil || inputs == nil {
		return false, err
	}
	contents := make([][]byte, len(inputs))
	for i, a := range inputs {
		if contents[i], err = c.bucket.Get(ctx, a.Path); err != nil {
			return false, err
		}
	}
	merged, err := parquetfile.Merge(contents)
	if err != nil {
		return false, fmt.Errorf("cannot merge %s with %d more: %w", inputs[0].Path, len(inputs)-1, err)
	}
	if err := c.write(ctx, merged, layout, inputs[0].PartitionValues, false); err != nil {
		return false, err
	}
	err = s.redeem(ctx, c, "OPTIMIZE", func(t *table) ([]action, error) {
		actions := []action{t.fenced(compactionFence)}
		for _, a := range inputs {
			if t.files[a.Path] == nil {
				return nil, errStale
			}
			actions = append(actions, a.removal(time.Now().UnixMilli(), false))
		}
		return actions, nil
	})
	if errors.Is(err, errStale) {
		return true, nil
	}
	return err == nil, err
}
