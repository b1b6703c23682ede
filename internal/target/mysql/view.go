package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/internal/row/textrow"
	"github.com/logplayer/logplayer/span"
)

// A View is the target at one position. Until it is closed, a migration of its tables waits.
type View struct {
	*session
	position span.Position
	// viewed has each table by its name in the log.
	viewed map[string]*viewedTable
	key    []byte
	value  []byte
}

type viewedTable struct {
	// description is nil for a table that is missing.
	*description
	design
	encoder *sqlrow.Encoder
	decoder *textrow.Decoder
	// respelled are the places of the columns whose equal values may differ in text.
	respelled []int
}

// OpenView opens a snapshot of the schemas' tables, on a connection of its own.
func OpenView(ctx context.Context, url mysql.URL, log string, schemas []span.Schema) (*View, error) {
	c, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	v := &View{session: c, viewed: map[string]*viewedTable{}}
	if err := v.begin(log, schemas); err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

// begin keeps writers out until it has each table open, since a snapshot does not hide DDL.
func (v *View) begin(log string, schemas []span.Schema) error {
	if err := v.lock(); err != nil {
		return err
	}
	if err := v.exec("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"); err != nil {
		return err
	}
	at, err := v.readProgress(log)
	if err != nil {
		return err
	}
	if !at.unfinished.IsEmpty() {
		return fmt.Errorf("it has applied only a part of entry %d", at.unfinished.Index())
	}
	v.position = at.position
	for _, schema := range schemas {
		if v.viewed[schema.Table()], err = v.open(schema); err != nil {
			return err
		}
	}
	return v.exec(v.unlockSQL())
}

func (v *View) open(schema span.Schema) (t *viewedTable, err error) {
	t = &viewedTable{encoder: sqlrow.NewEncoder(schema), decoder: textrow.NewDecoder(schema.Columns())}
	if t.design, err = v.design(schema); err != nil {
		return nil, err
	}
	for i, c := range t.design.columns {
		if kind := logical.Kind(logical.Of(c)); kind == logical.Decimal || kind == "float" || kind == "double" {
			t.respelled = append(t.respelled, i)
		}
	}
	name, err := v.tableName(schema.Table(), schema)
	if err != nil {
		return nil, err
	}
	if exists, err := v.exists(name); !exists {
		return t, err
	}
	t.description, err = v.describe(name)
	return t, err
}

// Position implements connector.View.
func (v *View) Position() span.Position { return v.position }

func (v *View) find(ctx context.Context, schema span.Schema) (*viewedTable, error) {
	v.ctx = ctx
	if t := v.viewed[schema.Table()]; t != nil {
		return t, nil
	}
	return nil, errors.New("the view was not opened for table " + schema.Table())
}

// Each implements connector.View. A missing table has no rows, and a missing column is NULL.
func (v *View) Each(ctx context.Context, schema span.Schema, f func(key, value []byte) error) error {
	t, err := v.find(ctx, schema)
	if err != nil || t.description == nil {
		return err
	}
	var columns []column
	for _, source := range t.design.columns {
		a, _ := t.column(source.Name)
		columns = append(columns, columnOf(a, source))
	}
	selected := words.Join(columns, ", ", func(c column) string {
		if c.name == "" {
			return "NULL"
		}
		return c.Selected(c.name)
	})
	row, texts := make(sqlrow.Row, len(columns)), make([][]byte, len(columns))
	return v.conn.Each(ctx, "SELECT "+selected+" FROM "+v.qualified(t.name), func(values []wire.FieldValue) error {
		for i := range values {
			if row[i] = nil; values[i].Type != wire.FieldValueTypeNull {
				texts[i] = columns[i].appendSourceText(slices.Grow(texts[i][:0], 1), &values[i])
				row[i] = texts[i]
			}
		}
		return f(v.encode(t, row))
	})
}

// appendSourceText appends a stored value in the text form of its source's type.
func (c *column) appendSourceText(b []byte, v *wire.FieldValue) []byte {
	if c.family == mysql.Binary && c.kind != "binary" {
		return append(b, bytes.ToValidUTF8(v.AsString(), []byte("\uFFFD"))...)
	}
	b = c.AppendSelected(b, v)
	switch {
	case c.family == mysql.Integer && c.kind == "boolean" && (string(b) == "0" || string(b) == "1"):
		return append(b[:0], "ft"[b[0]-'0'])
	case c.family == mysql.DateTime && c.kind == "timestamp":
		return append(b, "+00"...)
	case c.family == mysql.Timestamp && c.kind != "timestamp":
		return bytes.TrimSuffix(b, []byte("+00"))
	case c.family == mysql.Text:
		return append(b, bytes.Repeat([]byte(" "), max(c.paddedTo-utf8.RuneCount(b), 0))...)
	}
	return b
}

// encode writes a row with each number in its shortest form, since a decimal here has one scale for all of its values,
// and a zero may have no sign.
func (v *View) encode(t *viewedTable, row sqlrow.Row) (key, value []byte) {
	for _, i := range t.respelled {
		if bytes.IndexByte(row[i], '.') >= 0 && bytes.IndexByte(row[i], 'e') < 0 {
			row[i] = mysql.TrimFraction(row[i], 1)
		}
		if string(row[i]) == "-0" {
			row[i] = row[i][1:]
		}
	}
	v.value = t.encoder.AppendRow(v.value[:0], row)
	if len(t.key) == 0 {
		return nil, v.value
	}
	v.key = t.encoder.AppendKey(slices.Grow(v.key[:0], 1), row) // an empty key differs from none
	return v.key, v.value
}

// Normalize implements connector.Normalizer.
func (v *View) Normalize(schema span.Schema, put span.Mutation) (span.Mutation, error) {
	t := v.viewed[schema.Table()]
	if t == nil || len(t.respelled) == 0 {
		return put, nil
	}
	v.rows.Reset()
	all := make([]int, len(t.design.columns))
	for i := range all {
		all[i] = i
	}
	row, err := t.decoder.Decode(&v.rows, put.Value(), all)
	if err != nil {
		return put, err
	}
	key, value := v.encode(t, row)
	return put.WithKey(key).WithValue(value), nil
}

// OtherTypes implements connector.View. Text holds any value, and is the remedy for one that its own type does not.
func (v *View) OtherTypes(ctx context.Context, schema span.Schema) (others []string, err error) {
	t, err := v.find(ctx, schema)
	if err != nil || t.description == nil {
		return nil, err
	}
	for i, c := range t.design.columns {
		if a, ok := t.column(c.Name); ok && a.Name != longText.Name && !(columnType{Type: a.Type}).is(columnType{Type: t.types[i].Type}) {
			others = append(others, fmt.Sprintf("has column %q as %v, and not as %v", c.Name, a.spelled, t.types[i].Type))
		}
	}
	return others, nil
}

// Others implements connector.View.
func (v *View) Others(ctx context.Context) ([]string, error) {
	v.ctx = ctx
	return v.listOwn("SELECT name_in_log FROM " + v.qualified(registryTable) + " WHERE NOT has_schema ORDER BY 1")
}

// Close ends the snapshot.
func (v *View) Close() { v.close() }
