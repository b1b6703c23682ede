package source

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/span"
)

// An Aligned snapshot has the source's tables as they are at one index of the log.
type Aligned struct {
	// Index is the last entry that the snapshot includes.
	Index uint64
	// Estimate is the planner's, of the rows of all partitions.
	Estimate uint64

	snap     *snapshot
	selector span.Selector
	views    []view
}

// Feeds tells whether a selector takes any of the source's tables.
func (c *Config) Feeds(selector span.Selector) bool { return len(c.taken(selector)) > 0 }

func (c *Config) taken(selector span.Selector) (tables []Table) {
	for _, t := range c.Tables {
		if selector.TakesTable(t.Name.String()) {
			tables = append(tables, t)
		}
	}
	return tables
}

// Align takes a snapshot of what a selector takes, while the source goes on. It must be closed.
// Its index is not before the log's end at the time of the call.
func (s *Source) Align(ctx context.Context, selector span.Selector) (_ *Aligned, err error) {
	if err := s.Usable(); err != nil {
		return nil, err
	}
	end, before := s.log.Info().End.Index(), s.book.read()
	a := &Aligned{selector: selector}
	if a.snap, err = takeSnapshot(ctx, s.URL); err != nil {
		return nil, fmt.Errorf("cannot take a snapshot of source %s: %w", s.Name, pg.Plain(err))
	}
	if err := s.place(ctx, a, before); err != nil {
		a.Close()
		return nil, pg.Plain(err)
	}
	a.Index = max(a.Index, end) // what lies between is other producers'
	return a, nil
}

func (s *Source) place(ctx context.Context, a *Aligned, before *state) (err error) {
	if err := s.reach(ctx, a.snap.lsn); err != nil {
		return err
	}
	if a.Index, err = s.progress.indexBefore(a.snap.lsn); err != nil {
		return err
	}
	tables := s.taken(a.selector)
	found, err := a.snap.lookUp(ctx, s.Slot, tables)
	if err != nil {
		return err
	}
	for i, t := range tables {
		p, copied := before.Tables[t.Name.String()]
		if _, since := s.book.read().Tables[t.Name.String()]; !copied && !since && found[i].unfit(t.Placement) != nil {
			continue // it is refused, and its copy will come after the index
		}
		if !copied || found[i] == nil || found[i].OID != p.Shape.OID || s.book.read().Epoch != before.Epoch {
			return fmt.Errorf("table %v of source %s is not live. To see why: logplayer status", t.Name, s.Name)
		}
		v, err := a.snap.view(ctx, t, found[i])
		if err != nil {
			return fmt.Errorf("table %v: %w", t.Name, err)
		}
		a.views, a.Estimate = append(a.views, v), a.Estimate+found[i].Rows
	}
	return nil
}

// Schemas returns those of the tables.
func (a *Aligned) Schemas() (schemas []span.Schema) {
	for _, v := range a.views {
		schemas = append(schemas, v.schema)
	}
	return schemas
}

// Each calls f for each table with a truncate, and then with a put for each row that the selector
// takes. A mutation lasts only for the call.
func (a *Aligned) Each(ctx context.Context, f func(span.Mutation) error) error {
	for _, v := range a.views {
		if err := f(v.truncate()); err != nil {
			return err
		}
		var failure error
		err := a.snap.each(ctx, v, func(put span.Mutation) error {
			if a.selector.Takes(span.Entry{}, put) { // no row is placed by its entry
				failure = f(put)
			}
			return failure
		})
		if failure != nil {
			return failure
		} else if err != nil {
			return fmt.Errorf("reading %s from its source: %w", v.schema.Table(), pg.Plain(err))
		}
	}
	return nil
}

// Close ends the snapshot.
func (a *Aligned) Close() { a.snap.close() }
