package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// An Aligned snapshot has the source's tables as they are at one index of the log.
type Aligned struct {
	// Index is the last entry that the snapshot includes.
	Index uint64
	// Estimate is the planner's, of the rows of all partitions.
	Estimate uint64

	source   *Source
	snap     *snapshot
	selector span.Selector
	views    []view
}

// Feeds tells whether a selector takes any of the source's tables.
func (c *Config) Feeds(selector span.Selector) bool {
	return slices.ContainsFunc(c.Tables, func(t Table) bool { return selector.TakesTable(t.Name.String()) })
}

func (c *Config) taken(selector span.Selector) (tables []Table) {
	for _, t := range c.Tables {
		if selector.TakesTable(t.Name.String()) {
			tables = append(tables, t)
		}
	}
	return tables
}

// A Purpose is what a snapshot is taken for.
type Purpose bool

const (
	// ForFilling gives the columns that the stream has.
	ForFilling Purpose = false
	// ForComparing adds the generated columns that PostgreSQL does not send.
	ForComparing Purpose = true
)

// Align takes a snapshot of what a selector takes, while the source goes on. It must be closed.
// Its index is not before the log's end at the time of the call. It fails unless it has every table.
func (s *Source) Align(ctx context.Context, selector span.Selector, purpose Purpose) (_ *Aligned, err error) {
	if err := s.awaitConnection(ctx); err != nil {
		return nil, err
	}
	if err := s.Offers(selector); err != nil {
		return nil, err
	}
	end, epoch, pages := s.log.Info().End.Index(), s.book.read().Epoch, s.book.allPages()
	a := &Aligned{source: s, selector: selector}
	if a.snap, err = takeSnapshot(ctx, s.URL); err != nil {
		return nil, fmt.Errorf("cannot take a snapshot of source %s: %w", s.Name, pg.Plain(err))
	}
	err = s.place(ctx, a, pages, purpose)
	if err == nil && s.book.read().Epoch != epoch {
		err = fmt.Errorf("source %s has started over meanwhile", s.Name)
	}
	if err != nil {
		a.Close()
		return nil, pg.Plain(err)
	}
	a.Index = max(a.Index, end) // what lies between is other producers'
	return a, nil
}

// Offers tells why the source could not give all of the tables that a selector takes.
func (s *Source) Offers(selector span.Selector) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.board.failure; f != nil && !errors.Is(f, errConnecting) && !errors.Is(f, wal.ErrFull) {
		return fmt.Errorf("source %s is %s: %w", s.Name, s.state(), f)
	}
	for i, name := range s.names {
		if n := s.board.notes[name]; (n.refused || n.gone) && selector.TakesTable(name) {
			return Broken(s.Name, s.tableStatus(i))
		}
	}
	return nil
}

func (s *Source) place(ctx context.Context, a *Aligned, pages map[string]page, purpose Purpose) (err error) {
	if err := s.reach(ctx, a.snap.lsn); err != nil {
		return err
	}
	if a.Index, err = s.progress.indexBefore(a.snap.lsn); err != nil {
		return err
	}
	tables, listed := s.taken(a.selector), s.listed()
	found, err := a.snap.lookUp(ctx, s.Slot, tables)
	if err != nil {
		return err
	}
	for i, t := range tables {
		p, copied := pages[t.Name.String()]
		if !copied || found[i] == nil || found[i].OID != p.Shape.OID {
			return fmt.Errorf("table %v of source %s is not live. To see why: logplayer status", t.Name, s.Name)
		}
		if err := found[i].unreadable(); err != nil {
			return fmt.Errorf("table %v: %w", t.Name, err)
		}
		var generated []attribute
		if purpose == ForComparing {
			if err := found[i].unlistedChildren(listed); err != nil {
				return Broken(s.Name, &pb.TableStatus{Name: t.Name.String(), State: Incomplete, Error: err.Error()})
			}
			generated = found[i].Unsent
		}
		v, err := a.snap.view(ctx, t, found[i], p.MoneyScale, generated...)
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
// takes. A mutation lasts only for the call. Of a row that no entry can hold, f is told so, and the put
// is good only for its key. The stream or the copy has left that row out too, and marked its table.
func (a *Aligned) Each(ctx context.Context, f func(m span.Mutation, leftOut bool) error) error {
	for _, v := range a.views {
		if err := f(v.truncate(), false); err != nil {
			return err
		}
		var failure error
		err := a.snap.each(ctx, v, limit.Entry, func(put span.Mutation, left *omission) error {
			if !a.selector.Takes(span.Entry{}, put) { // no row is placed by its entry
				return nil
			}
			if left != nil {
				a.source.logLeftOut(put.Table(), left.row, left.cause)
			}
			failure = f(put, left != nil)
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
