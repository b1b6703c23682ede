package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A snapshot is the database with exactly the transactions that commit before an LSN. It dies with
// its connection.
type snapshot struct {
	*catalog
	lsn    LSN
	tables []connector.TableReader
}

func (s *snapshot) Offset() connector.Offset        { return connector.Offset(s.lsn) }
func (s *snapshot) Tables() []connector.TableReader { return s.tables }
func (s *snapshot) Close()                          { s.close() }

func (s *Source) Snapshot(ctx context.Context, states map[string]connector.TableState, withUnsent bool) (connector.Snapshot, error) {
	snap, err := takeSnapshot(ctx, s.URL)
	if err != nil {
		return nil, pg.Plain(err)
	}
	if err := s.addTables(ctx, snap, states, withUnsent); err != nil {
		snap.close()
		return nil, pg.Plain(err)
	}
	return snap, nil
}

// addTables gives a snapshot the tables that have states, provided that they still fit those.
func (s *Source) addTables(ctx context.Context, snap *snapshot, states map[string]connector.TableState, withUnsent bool) error {
	found, err := s.find(ctx, snap.catalog, newTableCache(s))
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(states)) {
		t, now := s.stateOf(name, states[name], nil), found[name].catalogTable
		if now != nil && now.OID != t.Shape.OID {
			now = nil
		}
		if err := t.checkFits(now); err != nil {
			return fmt.Errorf("table %s: %w", name, err)
		}
		columns := t.Shape.Columns
		if withUnsent {
			if err := now.unlistedChildren(found); err != nil {
				return fmt.Errorf("table %s is incomplete: %w", name, err)
			}
			columns = now.shape().allColumns()
		}
		projection, err := t.newProjection(t.usedColumns(columns))
		if err != nil {
			return fmt.Errorf("table %s: %w", name, err)
		}
		snap.tables = append(snap.tables, view{projection, now, snap})
	}
	return nil
}

// takeSnapshot waits for the transactions that are open.
func takeSnapshot(ctx context.Context, url pg.URL) (_ *snapshot, err error) {
	s := new(snapshot)
	s.catalog, err = connect(ctx, url)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("logplayer_snapshot_%016x", rand.Uint64())
	err = s.exec(ctx, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")
	if err == nil {
		s.lsn, err = s.createSlot(ctx, name, pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "USE_SNAPSHOT"})
	}
	if err == nil {
		err = s.dropSlot(ctx, name) // the transaction keeps the snapshot, and needs no WAL
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// A view is one table in a snapshot.
type view struct {
	*projection
	table    *catalogTable
	snapshot *snapshot
}

func (v view) Schema() span.Schema { return v.projection.Schema }
func (v view) Estimate() uint64    { return v.table.Rows }

var errRewritten = errors.New("it was truncated, rewritten or replaced after the snapshot was taken")

func (v view) Each(ctx context.Context, f func(connector.Row) error) error {
	return unfitIfData(v.snapshot.each(ctx, v, f))
}

func (s *snapshot) each(ctx context.Context, v view, f func(connector.Row) error) error {
	// Going back to the savepoint lets go of the table's locks, of which the server has only so many.
	err := s.exec(ctx, "SAVEPOINT reading")
	if err == nil {
		err = s.eachRow(ctx, v.projection, v.table.only(), "true", "", f)
	}
	if err != nil {
		return err
	}
	// A truncate or rewrite makes a table look empty to an older snapshot. The functions see the catalog as it is now.
	var intact bool
	err = s.queryJSON(ctx, &intact, `SELECT to_json(to_regclass($1)::oid = $2::oid AND NOT EXISTS (
		SELECT FROM pg_class WHERE oid = ANY ($3::oid[]) AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)))`,
		v.table.ownName().SQL(), int64(v.table.OID), v.table.leafOIDs())
	if err != nil {
		return err
	}
	if !intact {
		return errRewritten
	}
	return s.exec(ctx, "ROLLBACK TO reading; RELEASE reading")
}
