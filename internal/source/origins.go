package source

import (
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

func (f *feed) WantsOrigins(table string) bool { return f.targets.WantsOrigins(table) }

// dropOldRows takes the old rows out of a change that no entry could hold with them, so that the change itself is not lost.
func (f *feed) dropOldRows(mutations []span.Mutation) {
	if !f.WantsOrigins(mutations[0].Table()) || new(span.Draft).SizeWith(mutations...) <= f.maxEntry {
		return
	}
	for i, m := range mutations {
		if origin := m.Origin(); origin.Before != nil {
			origin.Before = nil
			mutations[i] = m.WithOrigin(origin)
		}
	}
}

// withCopyOrigin gives a copied row, or the truncate before it, its origin if a target wants that.
func (r *Runner) withCopyOrigin(m span.Mutation, asOf connector.Offset) span.Mutation {
	if !r.targets.WantsOrigins(m.Table()) {
		return m
	}
	origin := span.Origin{Offset: uint64(asOf)}
	if source, ok := r.Source.(connector.DatabaseNamer); ok {
		origin.Database = source.DatabaseName()
	}
	return m.WithOrigin(origin)
}
