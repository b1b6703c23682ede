package postgres

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/logplayer/logplayer/internal/base/problem"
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

// addTables gives a snapshot the tables that have states, provided that they are the very ones which were copied.
func (s *Source) addTables(ctx context.Context, snap *snapshot, states map[string]connector.TableState, withUnsent bool) error {
	tables := slices.DeleteFunc(slices.Clone(s.tables), func(t table) bool { return states[t.Name.String()].Detail == nil })
	found, err := snap.lookUp(ctx, s.Slot, tables)
	if err != nil {
		return err
	}
	for i, t := range tables {
		state := stateOf(states[t.Name.String()])
		if found[i] == nil || found[i].OID != state.Shape.OID {
			return problem.Errorf("table %v is not live", t.Name).Fix("To see why: logplayer status")
		}
		if err := found[i].unreadable(); err != nil {
			return fmt.Errorf("table %v: %w", t.Name, err)
		}
		var generated []attribute
		if withUnsent {
			if err := found[i].unlistedChildren(s.listed); err != nil {
				return fmt.Errorf("table %v is incomplete: %w", t.Name, err)
			}
			generated = found[i].Unsent
		}
		v, err := snap.view(ctx, t, found[i], state.MoneyScale, generated...)
		if err != nil {
			return fmt.Errorf("table %v: %w", t.Name, err)
		}
		snap.tables = append(snap.tables, v)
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
	*mapper
	table    *catalogTable
	snapshot *snapshot
}

func (v view) Schema() span.Schema { return v.schema }
func (v view) Estimate() uint64    { return v.table.Rows }

// view returns a table with the columns that the stream has, and then any others.
func (s *snapshot) view(ctx context.Context, t table, f *catalogTable, moneyScale *int, others ...attribute) (view, error) {
	var columns []span.Column
	for _, c := range append(f.shape().Columns, others...) {
		column, err := s.column(ctx, c.Name, c.Number, columnType{c.Type, c.Modifier}, moneyScale)
		if err != nil {
			return view{}, err
		}
		columns = append(columns, column)
	}
	m, err := newMapper(t.Name.String(), columns, f.Key, t.Placement)
	return view{m, f, s}, err
}

func (s *snapshot) lookUp(ctx context.Context, publication string, tables []table) ([]*catalogTable, error) {
	var lookups []lookup
	for _, t := range tables {
		lookups = append(lookups, lookup{Schema: t.Name.Schema, Table: t.Name.Table})
	}
	return s.describeTables(ctx, publication, lookups)
}

var errRewritten = errors.New("it was truncated, rewritten or replaced after the snapshot was taken")

func (v view) Each(ctx context.Context, f func(connector.Row) error) error {
	err := v.snapshot.each(ctx, v, f)
	if strings.HasPrefix(pg.Code(err), dataException) { // another try would meet the same row
		return fmt.Errorf("%w: %w", connector.ErrUnfit, pg.Plain(err))
	}
	return pg.Plain(err)
}

func (s *snapshot) each(ctx context.Context, v view, f func(connector.Row) error) error {
	from := v.table.name().SQL()
	if v.table.Kind != "p" {
		from = "ONLY " + from
	}
	// Going back to the savepoint lets go of the table's locks, of which the server has only so many.
	if err := s.exec(ctx, "SAVEPOINT reading"); err != nil {
		return err
	}
	from, err := s.convertibleRows(ctx, from, func(place string) error {
		name := func() string { return "the row at " + place }
		return f(connector.Row{Put: v.put(make(pg.Row, v.width())), Flaw: errUnconvertible, Name: name})
	})
	if err != nil {
		return err
	}
	var current pg.Row
	name := func() string { return v.identify(current) }
	err = pg.Select(ctx, s.conn.PgConn(), v.schema, from, func(row pg.Row, flaw error) error {
		v.convertMoney(row)
		current = row
		return f(connector.Row{Put: v.put(row), Flaw: flaw, Name: name})
	})
	if err != nil {
		return err
	}
	// A truncate or rewrite makes a table look empty to an older snapshot. The functions see the catalog as it is now.
	var intact bool
	err = s.queryJSON(ctx, &intact, `SELECT to_json(to_regclass($1)::oid = $2::oid AND NOT EXISTS (
		SELECT FROM pg_class WHERE oid = ANY ($3::oid[]) AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)))`,
		v.table.name().SQL(), int64(v.table.OID), v.table.leafOIDs())
	if err != nil {
		return err
	}
	if !intact {
		return errRewritten
	}
	return s.exec(ctx, "ROLLBACK TO reading; RELEASE reading")
}

var errUnconvertible = errors.New("it has bytes that the server cannot convert to UTF-8")

// convertibleRows returns a table as SQL, less the rows that would make the server fail the whole query.
// It tells where each of those lies.
func (s *snapshot) convertibleRows(ctx context.Context, from string, leaveOut func(place string) error) (string, error) {
	if !pg.CharsetOf(s.conn.PgConn()).MayFail() {
		return from, nil
	}
	const place, found = "'ctid ' || t.ctid || ' of ' || t.tableoid::regclass", "'logplayer.unconvertible'"
	err := s.exec(ctx, "DO "+pg.Literal(`DECLARE r record; places text[] := '{}'; BEGIN
		FOR r IN SELECT `+place+` AS place, ROW(t.*)::text AS content FROM `+from+` t LOOP
			BEGIN PERFORM convert_to(r.content, 'UTF8'); EXCEPTION WHEN data_exception THEN places := places || r.place; END;
		END LOOP;
		PERFORM set_config(`+found+`, places::text, true); END`))
	var places []string
	if err == nil {
		err = s.queryJSON(ctx, &places, "SELECT to_json(current_setting("+found+")::text[])")
	}
	for i := 0; err == nil && i < len(places); i++ {
		err = leaveOut(places[i])
	}
	return "(SELECT * FROM " + from + " t WHERE " + place + " NOT IN (SELECT unnest(current_setting(" + found + ")::text[]))) t", err
}

func (f *catalogTable) leafOIDs() []int64 {
	oids := []int64{}
	for _, l := range f.Leaves {
		oids = append(oids, int64(l.OID))
	}
	return oids
}
