package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// merge applies a partial put as an UPDATE of the columns that it has. Old has the row's earlier key, or is nil if that stays.
func (t *transaction) merge(b *batch, old pg.Row, put span.Mutation) error {
	if old == nil { // which is otherwise among the rows that a flush lets go of, and follows one
		t.flushAll()
	}
	next, found := t.rows.Row(len(b.columns)), make([]bool, len(b.columns))
	err := b.decoder.DecodeSome(&t.rows, put.Value(), b.key, next, found)
	if err == nil && len(b.key) == 0 {
		err = errors.New("it has no key")
	}
	if err := cmp.Or(err, b.convertMoney(next)); err != nil {
		return reject(b.name, "the partial put cannot be applied: %w", err)
	}
	if old == nil {
		old = next
	}
	t.deferTriggers(b.table)
	piece, _ := put.Piece()
	for _, check := range b.lossless {
		t.queueAll(b.table, check, []pg.Row{next})
	}
	t.queueEach(b.table, b.mergeStatement(found, b.id.inCopy || piece.Optional), []pg.Row{slices.Concat(next, old)})
	return nil
}

// mergeStatement takes the new row's columns, and after them the old key. The row may be missing if a copy
// has not come to it yet, or if it was left out.
func (t *table) mergeStatement(has []bool, mayBeMissing bool) statement {
	name := fmt.Sprint(has, mayBeMissing)
	if s, ok := t.merges[name]; ok {
		return s
	}
	given := slices.DeleteFunc(slices.Clone(t.written), func(c int) bool { return !has[c] })
	set := t.filter(given, func(c *column) bool { return !c.Identity })
	s := statement{columns: slices.Clone(given)}
	for _, c := range t.key {
		s.columns = append(s.columns, len(t.columns)+c)
	}
	next, old := rowsSQL(oneValue, given, 1), rowsSQL(oneValue, t.key, len(given)+1)
	unchanged := "" // no UPDATE may set an identity column
	for _, c := range t.filter(given, func(c *column) bool { return c.Identity }) {
		unchanged += " AND " + t.equal(c)
	}
	change := fmt.Sprintf("SELECT FROM %s t, %s WHERE %s%s", t.only(), next, isFound, unchanged)
	if len(set) > 0 {
		assignments := words.Join(set, ", ", func(c int) string { return t.quoted(c) + " = " + t.value(c) })
		change = fmt.Sprintf("UPDATE %s t SET %s FROM %s WHERE %s%s RETURNING 1", t.only(), assignments, next, isFound, unchanged)
	}
	s.forOne = fmt.Sprintf(`WITH found AS MATERIALIZED (SELECT t.tableoid part, t.ctid place FROM %s t, %s WHERE %s LIMIT 1), changed AS (%s)
		SELECT logplayer.fail('%s', %s) WHERE %t AND NOT EXISTS (SELECT FROM changed)`,
		t.only(), old, words.Join(t.key, " AND ", t.equal), change, codeBadData, pg.Literal(connector.NoRowToMerge), !mayBeMissing)
	if t.merges == nil || len(t.merges) > 64 {
		t.merges = map[string]statement{}
	}
	t.merges[name] = s
	return s
}
