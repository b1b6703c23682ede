package delta

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/span"
)

const (
	logColumn   = "_log"
	tableColumn = "_table"
	// anyLog matches every log. No real log has an empty name.
	anyLog = ""
)

// Empty implements shard.Emptier. It refuses a table with rows that LogPlayer did not write.
func (s *Store) Empty(ctx context.Context, log string, move span.Span) error {
	return s.withTable(ctx, func(t *table) error {
		return t.commit(ctx, "TRUNCATE", func() ([]action, error) {
			if err := t.checkPosition(log, move.From()); err != nil {
				return nil, err
			}
			if err := t.checkRemovable(ctx); err != nil {
				return nil, err
			}
			actions := append(s.emptiedDefinition(t.definition).changesSince(t.definition), t.positionActions(log, move.To())...)
			if s.Latest || t.copyID() != 0 {
				actions = append(actions, copyAction(0))
			}
			for _, other := range t.logs() {
				if other != log {
					actions = append(actions, t.positionActions(other, span.Position{})...)
				}
			}
			for _, a := range t.files {
				actions = append(actions, a.removal(time.Now().UnixMilli(), true))
			}
			return actions, nil
		})
	})
}

// reseedDropsColumns reports whether the table loses its columns with its rows, so that they may come back
// with other types.
func (d *definition) reseedDropsColumns() bool {
	return d.createdByUs() && (len(d.PartitionColumns) == 0 || d.Configuration[partitionProperty] != "")
}

// newDefinition returns that of a table that the store makes.
func (o Options) newDefinition() *definition { return o.emptiedDefinition(newDefinition()) }

// emptiedDefinition returns the definition that a table has after Empty. The present one is nil if there is no table.
func (o Options) emptiedDefinition(d *definition) *definition {
	switch {
	case d == nil:
		return o.newDefinition()
	case !d.reseedDropsColumns():
		return d
	case o.Latest:
		return d.undefined()
	case d.holdsLatest():
		d = d.without(tableProperty, keyProperty).with(rowsProperty, "changes")
	}
	return d.withoutDataColumns()
}

// CheckReseed returns an error if reseeding a log would remove rows that it cannot bring back. It changes nothing.
// The schemas are those of the source's tables that will refill the table, if they are known yet.
func (s *Store) CheckReseed(ctx context.Context, log string, schemas ...span.Schema) error {
	return s.withTable(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		if err := t.checkRemovable(ctx); err != nil {
			return err
		}
		if m := s.lastMismatch.Load(); m != nil && m.table == t.definition && !m.table.reseedDropsColumns() {
			return problem.Errorf("the Delta table would keep its columns, and take no rows afterwards: %w", m).Fix("%s", changeColumns)
		}
		if err := s.emptiedDefinition(t.definition).checkRefill(s.Options, schemas); err != nil {
			return err
		}
		return t.checkNoOtherLog(ctx, log)
	})
}

// checkRefill returns an error if the emptied table would reject rows with these schemas.
func (d *definition) checkRefill(o Options, schemas []span.Schema) error {
	if o.Latest {
		return d.checkLatestRefill(o, schemas)
	}
	remedy := changeColumns
	if d.reseedDropsColumns() {
		remedy = "Give " + ownTargets
	}
	for _, schema := range schemas {
		format, err := d.formatOf(schema)
		if err != nil {
			return err
		}
		b, err := d.newNamedBatch(format, true)
		if err != nil {
			return problem.Errorf("the Delta table would take no rows of table %q afterwards: %w", schema.Table(), err).Fix("%s", remedy)
		}
		d = b.definition
	}
	return nil
}

// checkRemovable returns an error if LogPlayer must not remove all of the table's files.
func (t *table) checkRemovable(ctx context.Context) error {
	if t.definition != nil && t.definition.Configuration[appendOnly] == "true" {
		return problem.Errorf("the table has the property %s, so it cannot be emptied", appendOnly).Fix("Unset it. %s", orNewTable)
	}
	for path, a := range t.files {
		if _, ours := parseOwnName(path); ours || t.definition.holdsLatest() { // whose rows do not say who wrote them
			continue
		}
		// Another engine's file may hold only our rows, as after its OPTIMIZE.
		ours, err := t.allRowsAreFrom(ctx, a, anyLog)
		if err != nil {
			return err
		}
		if !ours {
			return problem.Errorf("the table has rows that LogPlayer did not write, in %s, and a reseed would remove them", path).
				Fix("If they may go, delete the table's rows with another engine first. %s", orNewTable)
		}
	}
	return nil
}

// checkNoOtherLog refuses a table with another log's rows, which that log may no longer have.
func (t *table) checkNoOtherLog(ctx context.Context, log string) error {
	others := t.logsBesides(log)
	if len(others) == 0 {
		return nil
	}
	for path, a := range t.files {
		if name, ours := parseOwnName(path); ours && name.owner == t.ownerID(fencePrefix+log, name.version) {
			continue
		}
		own, err := t.allRowsAreFrom(ctx, a, log)
		if err != nil {
			return err
		}
		if !own {
			return problem.Errorf("the logs %q feed the table too, and a reseed would remove their rows", others).
				Fix("If those may go, pause the target on each of those logs, and delete the table's rows with another engine first. %s", orNewTable)
		}
	}
	return nil
}

// allRowsAreFrom reports whether every row of a file names the log in its _log column. It reads the file only if
// the statistics cannot answer that.
func (t *table) allRowsAreFrom(ctx context.Context, a *add, log string) (bool, error) {
	if column.Find(t.definition.columns, logColumn) < 0 {
		return false, nil
	}
	stats := logStatsOf(a)
	exact := stats.Min.Log == log && stats.Max.Log == log && len(log) < prefixRunes
	if nulls := stats.Nulls.Log; nulls != nil && (*nulls > 0 || log == anyLog || exact) {
		return *nulls == 0, nil
	}
	data, err := t.bucket.Get(ctx, unescapePath(a.Path))
	if err != nil {
		return false, fmt.Errorf("cannot tell who wrote the table's rows: %w", err)
	}
	others, err := parquetfile.Rows(data)
	if err == nil {
		err = parquetfile.Scan(data, func(path []string) parquetfile.Visitor {
			if !slices.Equal(path, []string{logColumn}) {
				return nil
			}
			return func(_, _ int, value any) {
				if log == anyLog || value == log {
					others--
				}
			}
		})
	}
	if err != nil {
		return false, fmt.Errorf("cannot tell who wrote the rows in %s: %w", a.Path, err)
	}
	return others == 0, nil
}
