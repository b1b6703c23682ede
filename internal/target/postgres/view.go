package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A View is the target at one position. Until it is closed, a truncate of its tables waits, and so
// does a new column.
type View struct {
	conn *pgconn.PgConn
	pos  span.Position
	// from has each table as SQL, by its name in the log. A missing one has "".
	from map[string]string
}

// OpenView opens a snapshot of the schemas' tables, on a connection of its own.
func OpenView(ctx context.Context, url pg.URL, log string, schemas []span.Schema) (*View, error) {
	conn, err := connect(ctx, url)
	if err != nil {
		return nil, pg.Plain(err)
	}
	v := &View{conn: conn}
	err = v.begin(ctx, schemas)
	if err == nil {
		v.pos, err = readPosition(ctx, conn, log)
	}
	if err != nil {
		v.Close()
		return nil, pg.Plain(err)
	}
	return v, nil
}

// begin locks before it takes the snapshot, since a TRUNCATE empties a table for older snapshots too.
// It starts over until the tables that it has locked are those that the snapshot has.
func (v *View) begin(ctx context.Context, schemas []span.Schema) error {
	// The reader sets the pace, and may take long over a row. The path is a source's, since the text
	// of a regclass depends on it.
	if err := run(ctx, v.conn, "SET "+idleTimeoutParameter+" = 0; SET search_path = pg_catalog"); err != nil {
		return err
	}
	for {
		locked, err := v.find(ctx, schemas)
		if err != nil {
			return err
		}
		sql := "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
		if tables := slices.DeleteFunc(slices.Sorted(maps.Values(locked)), func(from string) bool { return from == "" }); len(tables) > 0 {
			sql += "; LOCK TABLE " + strings.Join(tables, ", ") + " IN ACCESS SHARE MODE"
		}
		err = run(ctx, v.conn, sql)
		if err == nil {
			v.from, err = v.find(ctx, schemas)
			if err != nil || maps.Equal(v.from, locked) {
				return err
			}
		} else if code := pg.Code(err); code != codeDeadlock && code != codeNoTable {
			return err
		}
		if err := run(ctx, v.conn, "ROLLBACK"); err != nil {
			return err
		}
	}
}

func (v *View) find(ctx context.Context, schemas []span.Schema) (map[string]string, error) {
	from := map[string]string{}
	for _, schema := range schemas {
		name, err := tableName(schema.Table())
		if err != nil {
			return nil, err
		}
		kind, err := kindOf(ctx, v.conn, name)
		if err != nil {
			return nil, err
		}
		from[schema.Table()] = ""
		if kind == "r" || kind == "p" {
			from[schema.Table()] = only(name, kind == "p")
		}
	}
	return from, nil
}

// Position returns the log's position in the snapshot.
func (v *View) Position() span.Position { return v.pos }

// Rows calls f for each row of a table, in the columns of its schema. A table or column is made
// with its first change, so a missing table has no rows and a missing column is NULL. After an error,
// the view is of no more use.
func (v *View) Rows(ctx context.Context, schema span.Schema, f func(pg.Row) error) error {
	from, ok := v.from[schema.Table()]
	if !ok {
		return errors.New("the view was not opened for table " + schema.Table())
	}
	if from == "" {
		return nil
	}
	name, _ := tableName(schema.Table()) // find has checked it
	has, err := columnNames(ctx, v.conn, name)
	if err != nil {
		return pg.Plain(err)
	}
	columns, selected := schema.Columns(), "*"
	for _, c := range columns {
		if !slices.Contains(has, c.Name) {
			selected += ", NULL AS " + pg.Quote(c.Name)
		}
	}
	moneyScale := pg.CScale
	if slices.ContainsFunc(columns, pg.HasAmounts) {
		// Where the scale is hidden, the target has made or accepted no column of type money.
		moneyScale, err = pg.MoneyScale(ctx, v.conn)
		if err != nil && !errors.Is(err, pg.ErrNoMoneyScale) {
			return pg.Plain(err)
		}
	}
	binary, err := queryList(ctx, v.conn, "SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass AND atttypid = 'bytea'::regtype", name.SQL())
	if err != nil {
		return pg.Plain(err)
	}
	// A row with a flaw is as good as another: no row of the source is equal to it.
	return pg.Plain(pg.Select(ctx, v.conn, schema, "(SELECT "+selected+" FROM "+from+") t", func(row pg.Row, _ error) error {
		for i := range columns {
			if row[i] != nil && pg.HasAmounts(columns[i]) {
				row[i] = pg.Amounts(row[i], moneyScale, int(columns[i].PostgresModifier))
			}
			if row[i] != nil && roomierType(columns[i]) == "bytea" && slices.Contains(binary, columns[i].Name) {
				row[i] = textOfBytea(row[i])
			}
		}
		return f(row)
	}))
}

// Each implements connector.View.
func (v *View) Each(ctx context.Context, schema span.Schema, f func(key, value []byte) error) error {
	encoder := sqlrow.NewEncoder(schema)
	var key, value []byte
	if len(encoder.KeyColumns()) > 0 {
		key = []byte{} // an empty key differs from none
	}
	return v.Rows(ctx, schema, func(row pg.Row) error {
		value = encoder.AppendRow(value[:0], row)
		if key != nil {
			key = encoder.AppendKey(key[:0], row)
		}
		return f(key, value)
	})
}

// OtherTypes implements connector.View.
func (v *View) OtherTypes(ctx context.Context, schema span.Schema) (others []string, err error) {
	if v.from[schema.Table()] == "" {
		return nil, nil
	}
	name, _ := tableName(schema.Table()) // find has checked it
	t := &transaction{pipeline: pipeline{writer: &writer{conn: v.conn}, ctx: ctx}}
	l, err := t.layOut(name, schema, false)
	if err != nil {
		return nil, pg.Plain(err)
	}
	rows, err := query(ctx, v.conn, "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 ORDER BY attnum", name.SQL())
	for _, row := range rows {
		i, typ := l.place(string(row[0])), string(row[1])
		if i >= 0 && !l.accepts(i, typ) {
			others = append(others, fmt.Sprintf("has column %q as %s, and not as %s", row[0], row[1], l.types[i].declared))
		}
	}
	return others, pg.Plain(err)
}

// accepts reports whether a column here has its source's type. Text does for one that is not built in, which this
// database may have lacked when the column was made.
func (l layout) accepts(column int, typ string) bool {
	c := l.columns[column]
	return typ == l.types[column].declared || typ == l.types[column].full || typ == c.PostgresType && pg.HasAmounts(c) ||
		typ == "text" && strings.Contains(c.PostgresType, ".") || typ == roomierType(l.schema.Columns()[column])
}

// Others returns the tables that have been given records, or mutations with no schema, which no source has to
// compare with. They are named as in the log.
func (v *View) Others(ctx context.Context) ([]string, error) {
	if version, err := storedFormat(ctx, v.conn); version == "" {
		return nil, pg.Plain(err)
	}
	tables, err := queryList(ctx, v.conn, "SELECT name_in_log FROM "+writtenTables+" WHERE NOT has_schema ORDER BY 1")
	return tables, pg.Plain(err)
}

// Close ends the snapshot.
func (v *View) Close() { closeConn(v.conn) }
