package delta

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/logplayer/logplayer/span"
)

// A share is one table's part in a span.
type share struct {
	name    string
	part    span.Span
	reached uint64 // the catalog's, and then the table's own once the span is through
	end     ending // nil unless it has something to commit
}

// sharesOf returns one for each table that has mutations in a span, or may be ahead of its beginning.
func sharesOf(sp span.Span, reached map[string]uint64) (shares []*share) {
	builders := map[string]*span.Builder{}
	var last string
	var builder *span.Builder
	for e := range sp.Entries() {
		for m := range e.Mutations() {
			if m.Table() != last {
				last, builder = m.Table(), builders[m.Table()]
			}
			if builder == nil {
				builder = new(span.Builder)
				builders[last] = builder
			}
			builder.Add(e, m)
		}
	}
	for name, index := range reached {
		if index > sp.From().Index() && builders[name] == nil {
			builders[name] = new(span.Builder)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(builders)) {
		shares = append(shares, &share{name: name, part: builders[name].Span(sp.From(), sp.To()), reached: reached[name]})
	}
	return shares
}

// checkReached returns how a table at a position has lost rows, if it has. The others are the catalog's index for it, and the lake's position.
func checkReached(pos span.Position, reached uint64, lake span.Position) error {
	switch {
	case pos.LogID() == restoredID:
		return errors.New("has lost rows to a RESTORE")
	case reached <= lake.Index() && pos.Index() < reached:
		return fmt.Errorf("had entry %d, and has since been deleted or put back to an older state", reached)
	}
	return nil
}

// lackedAt returns a span from a table's position to its last entry in the share. It is empty if the table has them all.
func (s *share) lackedAt(pos span.Position) (span.Span, error) {
	from, to := s.part.From(), s.part.To()
	had, rest := s.part.Cut(pos.Index())
	if err := checkReached(pos, s.reached, from); err != nil {
		return span.Span{}, err
	}
	switch isInside := from.Index() < pos.Index() && pos.Index() <= to.Index(); {
	case !pos.IsEmpty() && (pos.LogID() != to.LogID() || pos.Selector() != to.Selector()), isInside && pos != had.To() && pos != to:
		return span.Span{}, fmt.Errorf("is at %v, which is not on the log's history or is for other tables", pos)
	case rest.Size() == 0:
		return span.Span{}, nil
	}
	rest, _ = rest.Cut(to.Index())
	lacking, err := span.Decode(pos, rest.To(), rest.Bytes())
	return lacking.WithSchemas(rest.Schemas()), err
}
