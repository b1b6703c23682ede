package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// addChange is add for the mutations of one row. If no entry can hold them, they go in pieces to the targets that take
// those. It then still fails with ErrUnfit if there is another. It needs the turn.
func (f *feed) addChange(ctx context.Context, before uint64, mutations ...span.Mutation) error {
	flaw := f.add(ctx, before, mutations...)
	if !errors.Is(flaw, connector.ErrUnfit) || mutations[0].SchemaID() == 0 || len(mutations[len(mutations)-1].Key()) > limit.Key {
		return flaw
	}
	takers := f.targets.Takers(ctx, mutations[0].Table())
	var others []string
	for _, t := range takers {
		if !t.MirrorsPostgres {
			others = append(others, t.Name)
		}
	}
	if len(others) == len(takers) {
		return flaw
	}
	leading, last := cutIntoPieces(mutations, min(partBytes, f.maxEntry/4), others != nil)
	for _, piece := range leading {
		if err := f.add(ctx, before, piece); err != nil {
			return err
		}
	}
	if err := f.add(ctx, before, last...); err != nil || others == nil {
		return err
	}
	return fmt.Errorf("%w, so it has reached PostgreSQL targets in pieces, and not %s", flaw, words.List(others))
}

// cutIntoPieces returns the last piece of each mutation apart, since those must stay in one entry.
func cutIntoPieces(mutations []span.Mutation, size int, optional bool) (leading, last []span.Mutation) {
	for _, m := range mutations {
		offset := 0
		for ; len(m.Value())-offset > size; offset += size {
			leading = append(leading, m.AsPiece(span.Piece{Offset: uint32(offset), Optional: optional}, size))
		}
		if offset > 0 {
			m = m.AsPiece(span.Piece{Offset: uint32(offset), Last: true, Optional: optional}, len(m.Value())-offset)
		}
		last = append(last, m)
	}
	return leading, last
}

// markIfLacking makes a partial put optional if its row was left out, so that no target halts for want of that.
func (f *feed) markIfLacking(name string, mutations []span.Mutation) {
	t, _ := f.store.table(name)
	if !t.lacks(mutations[0].Key()) {
		return
	}
	put := &mutations[len(mutations)-1]
	*put = put.AsPiece(span.Piece{Last: true, Optional: true}, len(put.Value()))
	if t.addLacking(put.Key()) {
		f.put(name, &t)
	}
}
