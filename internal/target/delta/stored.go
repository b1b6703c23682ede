package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// storedRows implements connector.StoredRows. It reads the data files, as any engine would.
type storedRows struct {
	Options
	log      string
	position span.Position
	// tables are a lake's by their names in the log, or a single one under "".
	tables map[string]*storedTable

	reseeded    int // counts the rows from a reseed
	types       typer
	normalizers map[normalizerKey]*normalizer
}

// A storedTable is one version of a Delta table.
type storedTable struct {
	*definition
	bucket bucket.Bucket
	files  []*add
}

func (o Options) newStoredRows(log string) *storedRows {
	return &storedRows{Options: o, log: log, tables: map[string]*storedTable{}, types: typer{shared: o.shared}, normalizers: map[normalizerKey]*normalizer{}}
}

func (s *Store) readVersion(ctx context.Context, log string) (stored *storedTable, pos span.Position, err error) {
	err = s.withTable(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		stored, pos = &storedTable{cmp.Or(t.definition, s.newDefinition()), s.files, slices.Collect(maps.Values(t.files))}, t.position(log)
		if others := t.logsBesides(log); len(others) > 0 && s.Latest {
			return fmt.Errorf("the logs %q feed it too, so this one cannot tell what it should hold", others)
		}
		return nil
	})
	if err == nil && stored.holdsLatest() != s.Latest {
		err = errors.New("its Delta table does not hold what the target's `rows` asks for")
	}
	return stored, pos, err
}

// ReadRows implements connector.RowReader.
func (s *Store) ReadRows(ctx context.Context, log string) (_ connector.StoredRows, err error) {
	rows := s.newStoredRows(log)
	rows.tables[""], rows.position, err = s.readVersion(ctx, log)
	return rows, err
}

// ReadRows implements connector.RowReader.
func (l *Lake) ReadRows(ctx context.Context, log string) (connector.StoredRows, error) {
	rows := l.newStoredRows(log)
	err := l.inTurn(ctx, func() (err error) {
		rows.position, err = l.checkTables(ctx, log, func(name string, s *Store, lake span.Position) (err error) {
			var pos span.Position
			rows.tables[name], pos, err = s.readVersion(ctx, log)
			if err == nil && pos.Index() > lake.Index() {
				err = errors.New("it is ahead of the lake, as after a crash or while another player delivers")
			}
			return err
		})
		return err
	})
	return rows, err
}

// checkTables returns the lake's position, unless one of its tables has lost rows from before that. It calls more for each.
func (l *Lake) checkTables(ctx context.Context, log string, more func(name string, s *Store, lake span.Position) error) (lake span.Position, err error) {
	var reached map[string]uint64
	err = l.catalog.withTable(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		lake, reached = t.position(log), t.reached(log)
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(reached)) {
		s, err := l.table(name)
		if err != nil {
			return lake, err
		}
		pos, err := s.Position(ctx, log)
		if err != nil {
			return lake, inTable(name, err)
		}
		if err := checkReached(pos, reached[name], lake); err != nil {
			return lake, problem.Errorf("the Delta table of %q %w", name, err).Fix("To rebuild the lake's tables, reseed the target")
		}
		if err := more(name, s, lake); err != nil {
			return lake, inTable(name, err)
		}
	}
	return lake, err
}

func (r *storedRows) Position() span.Position { return r.position }

func (r *storedRows) Tables() map[string]bool {
	if !r.Latest {
		return nil
	}
	tables := map[string]bool{}
	for _, t := range r.tables {
		if t.isDefined() {
			tables[t.Configuration[tableProperty]] = t.isSources()
		}
	}
	return tables
}

func (r *storedRows) Unreadable() (what []string) {
	for _, name := range slices.Sorted(maps.Keys(r.tables)) {
		if !r.tables[name].createdByUs() {
			what = append(what, "the rows of "+cmp.Or(name, "its table")+", which another engine has made, so that they need not say which entry they are from")
		}
	}
	return what
}

// tableOf returns the Delta table for one of the log's, which has no rows if it has yet to be made.
func (r *storedRows) tableOf(name string) *storedTable {
	if t := cmp.Or(r.tables[""], r.tables[name]); t != nil {
		return t
	}
	r.tables[strings.Clone(name)] = &storedTable{definition: r.newDefinition()}
	return r.tables[name]
}

func (r *storedRows) Unfit(schema span.Schema) error {
	t := r.tableOf(schema.Table())
	if t.Configuration[tableProperty] != schema.Table() {
		return errors.New("it has no Delta table")
	}
	_, err := t.shapeAsIs(schema)
	return err
}

func (r *storedRows) Each(ctx context.Context, name string, f func(table string, key, value []byte) error) error {
	if name != "" {
		if t := r.tableOf(name); t.Configuration[tableProperty] == name {
			return r.eachOf(ctx, t, f)
		}
		return nil
	}
	for _, t := range slices.Collect(maps.Values(r.tables)) {
		if t.createdByUs() && !t.isSources() {
			if err := r.eachOf(ctx, t, f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *storedRows) eachOf(ctx context.Context, t *storedTable, f func(table string, key, value []byte) error) error {
	batch := column.NewBatch(t.rowColumns())
	rows := newDescriber(t.definition, batch)
	load := parquetfile.Load{Batch: batch, Columns: column.ByName(batch.Columns), Added: func(int) (err error) {
		defer batch.Reset()
		for row := 0; err == nil && row < batch.Len(); row++ {
			err = r.give(rows, row, f)
		}
		return err
	}}
	for _, a := range t.files {
		deleted, err := readDeleted(ctx, t.bucket, a)
		if err == nil {
			err = loadRows(ctx, t.bucket, a, nil, deleted, load)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *storedRows) give(rows *describer, row int, f func(table string, key, value []byte) error) error {
	text := func(name string) string {
		if v := rows.batch.Column(name); v != nil && v.Valid(row) {
			return v.Text(row)
		}
		return ""
	}
	if r.Latest {
		return f(rows.identity.definition.Configuration[tableProperty], rows.key(row), rows.values(row))
	}
	index, table := text("_index"), text(tableColumn)
	if text(logColumn) != r.log {
		return nil
	}
	key, value := []byte(index+"/"+text("_ordinal")), rows.values(row)
	if index == "0" { // a reseed's rows are of no entry, and their ordinals repeat
		r.reseeded++
		key = fmt.Appendf(nil, "0/%d", r.reseeded)
	}
	// A record from before its table was registered may have been delivered with or without the table's columns.
	if v := rows.batch.Column(record.Value.Name); v != nil && v.Valid(row) && text("_op") == "put" {
		m := span.Put(table, nil, v.Bytes(row))
		if rows.identity.ownKey.Valid(row) {
			m = m.WithKey(rows.identity.ownKey.Bytes(row))
		}
		m, err := r.Normalize(0, span.Schema{}, m)
		if err != nil {
			return err
		}
		value = m.Value()
	}
	return f(table, key, value)
}

type normalizerKey struct {
	table  string
	schema uint64
}

// A normalizer decodes the mutations of one table and schema as their delivery did.
type normalizer struct {
	*rowBatch
	describer *describer
}

func (r *storedRows) Normalize(index uint64, schema span.Schema, m span.Mutation) (span.Mutation, error) {
	t := r.tableOf(m.Table())
	if !t.createdByUs() {
		return span.Delete(m.Table(), []byte{}), nil
	}
	if m.SchemaID() == 0 {
		r.types.give(&m)
		schema = r.types.schemaOf(span.Entry{}, m)
		if r.Latest && schema.ID() != 0 && column.Find(t.columns, record.Value.Name) >= 0 {
			return m, fmt.Errorf("%w, since it has records from before it was registered. A reseed gives those its columns", connector.ErrIncomparable)
		}
	}
	if r.Latest && m.Op() == span.OpTruncate {
		return m, nil
	}
	n, err := r.normalizerFor(t, m.Table(), schema)
	if err != nil {
		return m, err
	}
	n.Reset()
	if !r.Latest {
		err := n.Add(&record.Origin{}, &m)
		return span.Put(m.Table(), []byte(strconv.FormatUint(index, 10)+"/"+strconv.Itoa(m.Ordinal())), n.describer.values(0)), err
	}
	row, key, err := n.decode(&m)
	if err != nil {
		return m, err
	}
	return span.NewMutation(m.Op(), m.Table(), key, n.describer.values(row)), nil
}

func (r *storedRows) normalizerFor(t *storedTable, table string, schema span.Schema) (*normalizer, error) {
	if n := r.normalizers[normalizerKey{table, schema.ID()}]; n != nil {
		return n, nil
	}
	n, err := t.newNormalizer(table, schema)
	if errors.Is(err, connector.ErrIncomparable) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("table %q: %w", table, err)
	}
	r.normalizers[normalizerKey{strings.Clone(table), schema.ID()}] = n
	return n, nil
}

func (d *definition) newNormalizer(table string, schema span.Schema) (*normalizer, error) {
	if !d.holdsLatest() { // in the schema's own types, since the table's may have changed
		format, _, err := d.namedFormat(schema)
		if err != nil {
			return nil, err
		}
		columns, err := column.Union(record.Metadata, format.Columns()) // which makes them optional, as a delete needs
		if err != nil {
			return nil, err
		}
		rows, err := record.NewRows(format, columns)
		return &normalizer{&rowBatch{Rows: rows}, newDescriber(d, rows.Batch)}, err
	}
	s, err := d.shapeAsIs(schema)
	if err != nil { // the table has not the schema's columns, so each row is going to differ
		s, err = d.shapeAnew(table, schema, Options{})
	}
	if err != nil {
		return nil, err
	}
	if d.isDefined() && schema.Registered() && !slices.Equal(s.key, d.key()) {
		return nil, fmt.Errorf("%w, since it has had another key", connector.ErrIncomparable)
	}
	b, err := newRowBatch(s, schema)
	return &normalizer{b, newDescriber(s.definition, b.Batch)}, err
}
