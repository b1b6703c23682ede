package postgres

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/textrow"
	"github.com/logplayer/logplayer/span"
)

// rowOf returns the row of a put, delete or add. That of a delete may have only the key.
func (t *table) rowOf(a *textrow.Arena, log string, e span.Entry, m span.Mutation) (pg.Row, error) {
	if t.isKeyValue() {
		return t.keyValueRow(a, log, e, m)
	}
	if m.Op() == span.OpAdd {
		return nil, errors.New("only a table with no schema takes one")
	}
	if t.records != nil {
		return t.recordRow(a, m)
	}
	want := t.all
	if m.Op() == span.OpDelete && len(t.key) > 0 {
		want = t.key
	}
	row, err := t.decoder.Decode(a, m.Value(), want)
	if err != nil {
		return nil, err
	}
	for _, c := range t.key {
		if row[c] == nil {
			return nil, fmt.Errorf("column %q of its key is null", t.columns[c].Name)
		}
	}
	return row, cmp.Or(t.convertMoney(row), t.convertForeign(row))
}

// recordRow is rowOf for a registered table that declares a key.
func (t *table) recordRow(a *textrow.Arena, m span.Mutation) (pg.Row, error) {
	row, err := t.records.Row(a, m)
	for i, value := range row {
		if bytes.IndexByte(value, 0) >= 0 {
			return nil, fmt.Errorf("column %q has a NUL, which PostgreSQL's text cannot hold", t.columns[i].Name)
		}
	}
	return row, err
}
