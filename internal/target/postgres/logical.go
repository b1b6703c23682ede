package postgres

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// Another kind of database has values that PostgreSQL lacks: dates such as 0000-00-00, and text with a NUL. They are
// rejected until the user gives their column a roomier type, which keeps them as they are.

// withPostgresTypes gives a type to each column that comes from another kind of database.
func withPostgresTypes(columns []span.Column) []span.Column {
	for i, c := range columns {
		if c.PostgresType == "" {
			columns[i].PostgresType, columns[i].PostgresModifier = logical.ToPostgres(c.LogicalType)
		}
	}
	return columns
}

// roomierType returns the type that holds all values of a schema's column, or "" if its own does.
func roomierType(c span.Column) string {
	switch {
	case c.PostgresType != "":
	case c.LogicalType == "date" || c.LogicalType == "timestamp" || c.LogicalType == "timestamp_ntz":
		return "text"
	case c.LogicalType == "string" || c.LogicalType == logical.Enum:
		return "bytea"
	}
	return ""
}

// A foreignColumn is one that may have such values.
type foreignColumn struct {
	place   int
	roomier string
}

// findForeignColumns finds the columns to check. The values of one that has its roomier type are then of that type.
func (t *table) findForeignColumns(d description, l layout) {
	for i, c := range l.schema.Columns() {
		roomier := roomierType(c)
		if roomier == "" {
			continue
		}
		t.foreign = append(t.foreign, foreignColumn{i, roomier})
		if a, _ := d.attribute(c.Name); a.Base == roomier {
			l.types[i] = sourceType{a.Full, a.Base, a.Declared}
		}
	}
}

// fitForeign returns a value for a column that has some type here, or why that cannot hold it.
func fitForeign(value []byte, roomier, typ string) (_ []byte, lack string) {
	switch {
	case value == nil:
	case roomier == "bytea" && typ == roomier:
		return appendBytea(nil, value), ""
	case roomier == "bytea" && bytes.IndexByte(value, 0) >= 0:
		return nil, "a NUL, which PostgreSQL's text cannot hold"
	case roomier == "text" && typ != roomier:
		if day, err := time.Parse(time.DateOnly, string(value[:min(len(value), len(time.DateOnly))])); err != nil || day.Year() == 0 {
			return nil, fmt.Sprintf("%.40q, which is no date in PostgreSQL", value)
		}
	}
	return value, ""
}

// convertForeign returns a rejection for a value that its column cannot hold.
func (t *table) convertForeign(row pg.Row) error {
	for _, f := range t.foreign {
		c := &t.columns[f.place]
		value, lack := fitForeign(row[f.place], f.roomier, c.Base)
		row[f.place] = value
		if lack == "" {
			continue
		}
		name, _ := tableName(t.id.name) // it has been opened
		using := pg.Quote(c.Name) + "::text"
		if f.roomier == "bytea" {
			using = "convert_to(" + using + ", 'UTF8')"
		}
		retype := func(table pg.Name) string {
			return fmt.Sprintf("ALTER TABLE IF EXISTS %s ALTER %s TYPE %s USING %s", table.SQL(), pg.Quote(c.Name), f.roomier, using)
		}
		return shard.Reject(problem.Errorf("table %q: column %q has %s", name, c.Name, lack).
			Fix("To keep such values, make the column %s. Run in the target: SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; %s",
				f.roomier, words.Join(slices.Compact([]pg.Name{t.name, name}), "; ", retype)))
	}
	return nil
}

// foreignDefault returns the value that old rows get in a new column. Its type here is "" unless the user has added it.
func foreignDefault(table pg.Name, c span.Column, value []byte, typ string) ([]byte, error) {
	value, lack := fitForeign(value, roomierType(c), typ)
	if lack == "" {
		return value, nil
	}
	return nil, shard.Reject(problem.Errorf("table %q: in its new column %q, old rows have %s", table, c.Name, lack).
		Fix("To keep that, add the column as %s. Run in the target: ALTER TABLE %s ADD %s %[1]s", roomierType(c), table.SQL(), pg.Quote(c.Name)))
}

// textOfBytea is the reverse of fitForeign. Bytes that are not text are equal to no value of the source.
func textOfBytea(value []byte) []byte {
	text, _ := hex.AppendDecode([]byte{}, bytes.TrimPrefix(value, []byte(`\x`))) // the server has encoded it
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}
