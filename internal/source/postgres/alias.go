package postgres

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// nameForLog gives a table that has just been described, and all that a target names after it, their names in the log.
func (s *Source) nameForLog(f *catalogTable) {
	own := f.ownName()
	f.logName, f.ownChildren = s.LogName(own), slices.Clone(f.Children)
	for _, relatives := range [][]pg.Name{f.Children, f.Parents} {
		for i, name := range relatives {
			relatives[i] = s.LogName(name)
		}
	}
	// These must not meet those of another database's table that has the same name there.
	follow := func(name string) string {
		if f.logName.Table == own.Table {
			return name
		}
		return pg.WithSuffix(f.logName.Table, fmt.Sprintf("_%08x", uint32(xxhash.Sum64String(name))))
	}
	for i := 0; f.logName != own && i < len(f.Partitions); i++ {
		f.Partitions[i].Schema, f.Partitions[i].Table = f.logName.Schema, follow(f.Partitions[i].Table)
	}
	for i := range f.Indexes {
		f.Indexes[i].Name = follow(f.Indexes[i].Name)
	}
}
