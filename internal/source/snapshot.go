package source

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/jackc/pglogrepl"

	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/span"
)

// A snapshot is the database with exactly the transactions that commit before an LSN. It dies with
// its connection.
type snapshot struct {
	*catalog
	lsn LSN
}

// takeSnapshot waits for the transactions that are open.
func takeSnapshot(ctx context.Context, url pg.URL) (_ *snapshot, err error) {
	s := new(snapshot)
	if s.catalog, err = connect(ctx, url); err != nil {
		return nil, err
	}
	name := fmt.Sprintf("logplayer_snapshot_%016x", rand.Uint64())
	if err = s.exec(ctx, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ"); err == nil {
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
	facts *facts
}

// view returns a table with the columns that the stream has, and then any others.
func (s *snapshot) view(ctx context.Context, t Table, f *facts, moneyScale *int, others ...attribute) (view, error) {
	var columns []span.Column
	for _, c := range append(f.shape().Columns, others...) {
		column, err := s.column(ctx, c.Name, columnType{c.Type, c.Modifier}, moneyScale)
		if err != nil {
			return view{}, err
		}
		columns = append(columns, column)
	}
	m, err := newMapper(t.Name.String(), columns, f.Key, t.Placement)
	return view{m, f}, err
}

func (s *snapshot) lookUp(ctx context.Context, publication string, tables []Table) ([]*facts, error) {
	var lookups []lookup
	for _, t := range tables {
		lookups = append(lookups, lookup{Schema: t.Name.Schema, Table: t.Name.Table})
	}
	return s.look(ctx, publication, lookups)
}

var errRewritten = errors.New("it was truncated, rewritten or replaced after the snapshot was taken")

// An omission is a row that the log cannot have.
type omission struct {
	row   string // names it for people
	cause error
}

// each calls f with a put for each row, which lasts only for the call. If no entry of the given size
// could hold the row as it is, f is told so, and the put is good only for its key and partition.
func (s *snapshot) each(ctx context.Context, v view, maxEntry int, f func(span.Mutation, *omission) error) error {
	from := v.facts.name().SQL()
	if v.facts.Kind != "p" {
		from = "ONLY " + from
	}
	// Going back to the savepoint lets go of the table's locks, of which the server has only so many.
	if err := s.exec(ctx, "SAVEPOINT reading"); err != nil {
		return err
	}
	from, err := s.convertibleRows(ctx, from, func(place string) error {
		return f(v.put(make(pg.Row, v.width())), &omission{"the row at " + place, errUnconvertible})
	})
	if err != nil {
		return err
	}
	err = pg.Select(ctx, s.conn.PgConn(), v.schema, from, func(row pg.Row, flaw error) error {
		v.convertMoney(row)
		put := v.put(row)
		if flaw == nil {
			flaw = checkFit(put, maxEntry)
		}
		if flaw != nil {
			return f(put, &omission{v.identify(row), flaw})
		}
		return f(put, nil)
	})
	if err != nil {
		return err
	}
	// A truncate or rewrite makes a table look empty to an older snapshot. The functions see the catalog as it is now.
	var intact bool
	err = s.ask(ctx, &intact, `SELECT to_json(to_regclass($1)::oid = $2::oid AND NOT EXISTS (
		SELECT FROM pg_class WHERE oid = ANY ($3::oid[]) AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)))`,
		v.facts.name().SQL(), int64(v.facts.OID), v.facts.leafOIDs())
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
		err = s.ask(ctx, &places, "SELECT to_json(current_setting("+found+")::text[])")
	}
	for i := 0; err == nil && i < len(places); i++ {
		err = leaveOut(places[i])
	}
	return "(SELECT * FROM " + from + " t WHERE " + place + " NOT IN (SELECT unnest(current_setting(" + found + ")::text[]))) t", err
}

func (f *facts) leafOIDs() []int64 {
	oids := []int64{}
	for _, l := range f.Leaves {
		oids = append(oids, int64(l.OID))
	}
	return oids
}
