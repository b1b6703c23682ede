package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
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
}

// A Purpose is what a snapshot is taken for.
type Purpose bool

const (
	// ForFilling gives the columns that the stream has.
	ForFilling Purpose = false
	// ForComparing adds those that the database does not send.
	ForComparing Purpose = true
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
	for _, t := range r.tables {
		if found := r.status.survey[t.Name]; (isRefused(found) || found.Gone) && selector.TakesTable(t.Name) {
			return Broken(r.Name, r.tableStatus(t))
		}
	}
	return nil
}

// Snapshot takes one of what a selector takes, while the source goes on. It must be closed. Its index is not before
// the log's end at the time of the call. It fails unless it has every table.
func (r *Runner) Snapshot(ctx context.Context, selector span.Selector, purpose Purpose) (*Snapshot, error) {
	if err := cmp.Or(r.awaitConnection(ctx), r.CanSnapshot(selector)); err != nil {
		return nil, err
	}
	end, epoch := r.log.Info().End.Index(), r.store.state().Epoch
	tables := map[string]connector.TableState{}
	for _, t := range r.tables {
		if !selector.TakesTable(t.Name) {
			continue
		}
		stored, copied := r.store.table(t.Name)
		if !copied {
			return nil, problem.Errorf("table %s of source %s is not live", t.Name, r.Name).Fix("To see why: logplayer status")
		}
		tables[t.Name] = stored
	}
	taken, err := r.Source.(connector.Snapshotter).Snapshot(ctx, tables, bool(purpose))
	if err != nil {
		return nil, fmt.Errorf("cannot take a snapshot of source %s: %w", r.Name, err)
	}
	index, err := r.indexOf(ctx, taken.Offset(), epoch)
	if err != nil {
		taken.Close()
		return nil, err
	}
	return &Snapshot{Index: max(index, end), taken: taken, runner: r, selector: selector}, nil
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
		if err := f(truncate(t.Schema()), false); err != nil {
			return err
		}
		var own error // of f
		err := t.Each(ctx, func(row connector.Row) error {
			if !s.selector.Takes(span.Entry{}, row.Put) { // no row is placed by its entry
				return nil
			}
			flaw := checkRow(&row, limit.Entry)
			if flaw != nil {
				s.runner.logLeftOut(row.Put.Table(), row.Name(), flaw)
			}
			own = f(row.Put, flaw != nil)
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
