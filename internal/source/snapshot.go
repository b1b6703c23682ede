package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A Snapshot has some of a source's tables as they are at one index of the log.
type Snapshot struct {
	// Index is the last entry whose changes it has. The log has no others of them up to there.
	Index uint64

	taken    connector.Snapshot
	runner   *Runner
	selector span.Selector
	purpose  Purpose
	tables   map[string]connector.TableState
}

// A Purpose is what a snapshot is taken for.
type Purpose uint8

const (
	// ForFilling gives the columns that the stream has.
	ForFilling Purpose = iota
	// ForMirroring is that for a store which mirrors PostgreSQL. Each table begins with an alter, and large rows come in pieces.
	ForMirroring
	// ForComparing adds the columns that the database does not send, and gives rows of any size.
	ForComparing
)

// CanSnapshot returns why the source could not give all of the tables that a selector takes.
func (r *Runner) CanSnapshot(selector span.Selector) error {
	if _, ok := r.Source.(connector.Snapshotter); !ok {
		return fmt.Errorf("source %s takes no snapshots", r.Name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.status.failure; f != nil && !errors.Is(f, errConnecting) && !errors.Is(f, wal.ErrFull) {
		return fmt.Errorf("source %s is %s: %w", r.Name, r.state(), f)
	}
	for _, t := range r.tables() {
		if stored, exists := r.store.table(t.Name); (!exists || stored.isPending()) && r.status.obstacle(t.Name) != nil && selector.TakesTable(t.Name) {
			return Broken(r.Name, r.tableStatus(t))
		}
	}
	return nil
}

var errMigrated = errors.New("a table was altered while the snapshot was being taken")

// Snapshot takes one of what a selector takes, while the source goes on. It must be closed. Its index is not before
// the log's end at the time of the call. It waits for copies and repairs, and fails unless it has every table.
func (r *Runner) Snapshot(ctx context.Context, selector span.Selector, purpose Purpose) (snapshot *Snapshot, err error) {
	err = errMigrated
	for try := 0; try < 3 && errors.Is(err, errMigrated); try++ {
		err = cmp.Or(r.awaitConnection(ctx), r.CanSnapshot(selector))
		if err == nil {
			_, err = r.settle(ctx)
		}
		if err == nil {
			snapshot, err = r.trySnapshot(ctx, selector, purpose)
		}
	}
	return snapshot, err
}

func (r *Runner) trySnapshot(ctx context.Context, selector span.Selector, purpose Purpose) (*Snapshot, error) {
	if err := r.CanSnapshot(selector); err != nil {
		return nil, err
	}
	end, epoch, before := r.log.Info().End.Index(), r.store.state().Epoch, r.generations(selector)
	tables := r.store.sourceView()
	maps.DeleteFunc(tables, func(name string, _ connector.TableState) bool { return !selector.TakesTable(name) })
	source, err := r.atCheckpoint()
	if err != nil {
		return nil, err
	}
	taken, err := source.(connector.Snapshotter).Snapshot(ctx, tables, purpose == ForComparing)
	if errors.Is(err, connector.ErrAltered) {
		return nil, errMigrated
	} else if err != nil {
		return nil, fmt.Errorf("cannot take a snapshot of source %s: %w", r.Name, err)
	}
	index, err := r.indexOf(ctx, taken.Offset(), epoch)
	if err == nil && (before == nil || !maps.Equal(before, r.generations(selector))) {
		err = errMigrated
	}
	if err != nil {
		taken.Close()
		return nil, err
	}
	return &Snapshot{Index: max(index, end), taken: taken, runner: r, selector: selector, purpose: purpose, tables: tables}, nil
}

// generations returns those of the tables that a selector takes, or nil if one of them is not live.
func (r *Runner) generations(selector span.Selector) map[string]uint64 {
	generations := map[string]uint64{}
	for name, t := range r.store.allTables() {
		if !selector.TakesTable(name) {
			continue
		}
		if t.isPending() {
			return nil
		}
		generations[name] = t.Generation
	}
	return generations
}

// indexOf returns an index up to which the log has exactly what commits before an offset of an epoch.
func (r *Runner) indexOf(ctx context.Context, offset connector.Offset, epoch uint64) (uint64, error) {
	if err := r.reach(ctx, offset); err != nil {
		return 0, err
	}
	index, err := r.progress.indexBefore(offset)
	if err == nil && r.store.state().Epoch != epoch {
		err = fmt.Errorf("source %s has started over meanwhile", r.Name)
	}
	return index, err
}

// Close ends the snapshot.
func (s *Snapshot) Close() { s.taken.Close() }

// Schemas returns those of its tables.
func (s *Snapshot) Schemas() (schemas []span.Schema) {
	for _, t := range s.taken.Tables() {
		schemas = append(schemas, t.Schema())
	}
	return schemas
}

// Estimate returns about how many rows its tables have, in all partitions.
func (s *Snapshot) Estimate() (rows uint64) {
	for _, t := range s.taken.Tables() {
		rows += t.Estimate()
	}
	return rows
}

// Each calls f for each table with a truncate, and then with a put for each row that the selector
// takes. A mutation lasts only for the call. Of a row that no entry can hold, f is told so, and the put
// is good only for its key. The stream or the copy has left that row out too, and marked its table.
func (s *Snapshot) Each(ctx context.Context, f func(m span.Mutation, leftOut bool) error) error {
	for _, t := range s.taken.Tables() {
		if s.purpose == ForMirroring {
			a := span.Alteration{Postgres: connector.StructureOf(s.tables[t.Schema().Table()].Detail)}
			if err := f(span.Alter(t.Schema(), a), false); err != nil {
				return err
			}
		}
		if err := f(s.withOrigin(truncate(t.Schema())), false); err != nil {
			return err
		}
		var own error // of f
		err := t.Each(ctx, func(row connector.Row) error {
			if !s.selector.Takes(span.Entry{}, row.Put) { // no row is placed by its entry
				return nil
			}
			row.Put = s.withOrigin(row.Put)
			own = s.give(&row, f)
			return own
		})
		if own != nil {
			return own
		}
		if err != nil {
			return fmt.Errorf("reading %s from the source: %w", t.Schema().Table(), err)
		}
	}
	return nil
}

func (s *Snapshot) withOrigin(m span.Mutation) span.Mutation {
	if s.purpose != ForFilling {
		return m
	}
	return s.runner.withCopyOrigin(m, s.taken.Offset())
}

func (s *Snapshot) give(row *connector.Row, f func(m span.Mutation, leftOut bool) error) error {
	flaw, size := flawOf(row), new(span.Draft).SizeWith(row.Put)
	switch {
	case flaw != nil || size <= limit.Entry || s.purpose == ForComparing:
	case s.purpose == ForFilling:
		flaw = tooLarge(size, limit.Entry)
	default:
		leading, last := cutIntoPieces([]span.Mutation{row.Put}, partBytes, false)
		for _, piece := range append(leading, last...) {
			if err := f(piece, false); err != nil {
				return err
			}
		}
		return nil
	}
	if flaw != nil {
		s.runner.logLeftOut(row.Put.Table(), row.Name(), flaw)
	}
	return f(row.Put, flaw != nil)
}
