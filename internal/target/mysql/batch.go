package mysql

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/row/kv"
	"github.com/logplayer/logplayer/span"
)

// A batch gathers the changes of one table.
type batch struct {
	*writer
	*table
	sender  *sender
	changes []change
	// text has the SQL of the changes, and latest the place of each key's last.
	text   []byte
	latest map[string]int
	// sums has the values that adds have left.
	sums map[string][]byte
	// replaced is a delete that waits for its put, which may be in another partition.
	replaced      span.Mutation
	replacedEntry span.Entry
	// packet has the statements that are yet to be sent, which come before the changes.
	packet []byte
}

// A change is the row of a put, or the condition of a delete.
type change struct {
	start, end           int
	isDelete, isOutdated bool
}

func (b *batch) add(e span.Entry, m span.Mutation) error {
	if old := b.replaced; old.Replaced() {
		if m.Op() == span.OpPut && e.Index() == b.replacedEntry.Index() && m.Ordinal() == old.Ordinal()+1 && (m.Partial() || b.hasOwnColumns) {
			b.replaced = span.Mutation{}
			return b.update(e, old, m)
		}
		if err := b.addReplaced(); err != nil {
			return err
		}
	}
	switch {
	case m.Replaced() && len(b.key) > 0:
		b.replaced, b.replacedEntry = m, e
		return nil
	case m.Op() == span.OpTruncate:
		return b.truncate()
	case m.Op() > span.OpTruncate:
		return reject(b.shown, "the MySQL target does not know %v", m.Op())
	case m.Partial():
		return b.update(e, m, m)
	}
	return b.addRow(e, m)
}

// addReplaced adds the delete that waits as any other.
func (b *batch) addReplaced() error {
	m := b.replaced
	if !m.Replaced() {
		return nil
	}
	b.replaced = span.Mutation{}
	return b.addRow(b.replacedEntry, m)
}

// rowOf returns the row of a mutation. That of a delete or a partial put may have only the key.
func (b *batch) rowOf(e span.Entry, m span.Mutation) (row sqlrow.Row, err error) {
	switch {
	case b.isKeyValue:
		row, err = b.keyValueRow(e, m)
	case m.Op() == span.OpAdd:
		err = errors.New("only a table with no schema takes one")
	case b.records != nil:
		row, err = b.records.Row(&b.rows, m)
	case len(b.key) > 0 && (m.Op() == span.OpDelete || m.Partial()):
		row, err = b.decoder.Decode(&b.rows, m.Value(), b.key)
	default:
		row, err = b.decoder.Decode(&b.rows, m.Value(), b.all)
	}
	if err == nil && slices.ContainsFunc(b.key, func(i int) bool { return row[i] == nil }) {
		err = errors.New("a column of its key is null")
	}
	if err != nil {
		return nil, reject(b.shown, "the %v cannot be applied: %w", m.Op(), err)
	}
	return row, nil
}

func (b *batch) keyValueRow(e span.Entry, m span.Mutation) (row sqlrow.Row, err error) {
	key := kv.Key(b.log, e, m)
	if key == nil {
		return nil, errors.New("it has no key, which a table with no schema needs")
	}
	row = sqlrow.Row{b.rows.Bytes(key), m.Value()}
	if m.Op() == span.OpPut && b.records != nil {
		row[1], err = b.records.AsJSON(&b.rows, m.Value())
	} else if row[1] == nil {
		row[1] = []byte{}
	}
	return row, err
}

func (b *batch) addRow(e span.Entry, m span.Mutation) error {
	row, err := b.rowOf(e, m)
	if err == nil && m.Op() == span.OpAdd {
		row[1], err = b.sum(row, m.Delta())
	} else if err == nil && b.sums != nil {
		delete(b.sums, string(row[0]))
	}
	if err != nil {
		return err
	}
	c := change{start: len(b.text), isDelete: m.Op() == span.OpDelete}
	if c.isDelete {
		b.text, err = b.appendCondition(b.text, row)
	} else {
		b.text, err = b.appendTuple(b.text, row)
	}
	if err != nil {
		return err
	}
	c.end = len(b.text)
	if n := b.countEnumErrors(row, b.written); n > 0 && !c.isDelete {
		return b.runLeniently(b.insert+string(b.text[c.start:])+b.onDuplicate, n)
	}
	if b.coalesces {
		b.outdate(row)
	}
	b.changes = append(b.changes, c)
	return nil
}

// outdate leaves out the earlier change of a row's key. That is right even if other keys are equal to it under a
// collation, as long as the changes that are left keep their order.
func (b *batch) outdate(row sqlrow.Row) {
	key := row[b.key[0]]
	if len(b.key) > 1 {
		key = nil
		for _, i := range b.key {
			key = append(binary.AppendUvarint(key, uint64(len(row[i]))), row[i]...)
		}
	}
	if earlier, ok := b.latest[string(key)]; ok {
		b.changes[earlier].isOutdated = true
	} else if b.latest == nil {
		b.latest = map[string]int{}
	}
	b.latest[string(key)] = len(b.changes)
}

// sum returns a key's value after an add.
func (b *batch) sum(row sqlrow.Row, delta int64) ([]byte, error) {
	value, isKnown := b.sums[string(row[0])]
	if !isKnown {
		condition, err := b.appendCondition(nil, row)
		if _, waits := b.latest[string(row[0])]; err == nil && (waits || !b.coalesces || len(b.packet) > 0) {
			err = b.flush()
		}
		if err == nil {
			err = b.sender.wait()
		}
		if err != nil {
			return nil, err
		}
		stored, err := b.query(fmt.Sprintf("SELECT LEFT(`value`, 100) FROM %s WHERE %s FOR UPDATE", b.quoted, condition))
		if err != nil {
			return nil, err
		}
		if len(stored) > 0 {
			value = append([]byte{}, stored[0][0]...)
		}
	}
	value, err := kv.Add(value, delta)
	if err != nil {
		return nil, reject(b.shown, "the add cannot be applied: %w", err)
	}
	if b.sums == nil {
		b.sums = map[string][]byte{}
	}
	b.sums[string(row[0])] = value
	return value, nil
}

func (b *batch) truncate() error {
	if err := b.flush(); err != nil { // a row that would be rejected is so even if it does not last
		return err
	}
	if err := b.sender.wait(); err != nil {
		return err
	}
	b.sums = nil
	if !b.isCopy {
		r, err := b.registration(b.name)
		if err == nil {
			err = b.checkOwnRows(b.name, r)
		}
		if r.writers = []string{b.log}; err == nil {
			err = b.register(b.name, r)
		}
		if err != nil {
			return err
		}
	}
	return b.exec("DELETE FROM " + b.quoted) // TRUNCATE would commit
}

// update applies a put to the row that has another mutation's key, and leaves alone the columns that the put lacks.
func (b *batch) update(e span.Entry, old, put span.Mutation) error {
	if len(b.key) == 0 || b.isKeyValue {
		return reject(b.shown, "a partial put needs a key")
	}
	oldRow, err := b.rowOf(e, old)
	if err != nil {
		return err
	}
	row, err := b.rowOf(e, put)
	if err != nil {
		return err
	}
	places := b.written
	if put.Partial() {
		found := make([]bool, len(row))
		_ = b.decoder.DecodeSome(&b.rows, put.Value(), nil, row, found) // rowOf has read it
		places = slices.DeleteFunc(slices.Clone(places), func(i int) bool { return !found[i] })
	}
	from, errFrom := b.appendCondition(nil, oldRow)
	to, errTo := b.appendCondition(nil, row)
	assignments, err := b.appendValues(nil, row, places, true)
	if err := cmp.Or(errFrom, errTo, err, b.writeChanges()); err != nil {
		return err
	}
	if put.Partial() && put.Copy() == span.NoCopy { // a copy may not have come to the row yet
		err = b.queue(fmt.Sprintf("SELECT 'Error', 0, %s FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM %s WHERE %s)", mysql.Literal(connector.NoRowToMerge), b.quoted, from))
	}
	if err == nil && old.Replaced() {
		err = b.queue(fmt.Sprintf("DELETE FROM %s WHERE %s AND NOT (%s)", b.quoted, to, from))
	}
	if err != nil {
		return err
	}
	statement := fmt.Sprintf("UPDATE %s SET %s WHERE %s", b.quoted, assignments, from)
	if n := b.countEnumErrors(row, places); n > 0 {
		err = b.runLeniently(statement, n)
	} else {
		err = b.queue(statement)
	}
	if err != nil || put.Partial() {
		return err
	}
	return b.addRow(e, put) // in case there was no row to update
}

func (t *table) countEnumErrors(row sqlrow.Row, places []int) (n int) {
	for _, i := range places {
		if t.columns[i].isEnumError(row[i]) {
			n++
		}
	}
	return n
}

func (t *table) appendTuple(b []byte, row sqlrow.Row) ([]byte, error) {
	b, err := t.appendValues(append(b, '('), row, t.written, false)
	return append(b, ')'), err
}

func (t *table) appendValues(b []byte, row sqlrow.Row, places []int, withNames bool) (_ []byte, err error) {
	for n, i := range places {
		if n > 0 {
			b = append(b, ',')
		}
		if withNames {
			b = append(append(b, t.columns[i].quoted...), '=')
		}
		if b, err = t.columns[i].appendLiteral(b, row[i]); err != nil {
			return b, t.rejectValue(i, row[i], err)
		}
	}
	return b, nil
}

// appendCondition appends one that finds a row by its key, or else by all of its values.
func (t *table) appendCondition(b []byte, row sqlrow.Row) (_ []byte, err error) {
	places := t.key
	if len(places) == 0 {
		places = t.written
	}
	for n, i := range places {
		if n > 0 {
			b = append(b, " AND "...)
		}
		if b, err = t.columns[i].appendEquals(b, row[i], len(t.key) == 0); err != nil {
			return b, t.rejectValue(i, row[i], err)
		}
	}
	return b, nil
}

func (t *table) rejectValue(place int, text []byte, why error) error {
	c := &t.columns[place]
	if text == nil {
		return rejectUntil(t.shown, fmt.Sprintf("column %q cannot hold NULL: %v", c.name, why),
			"Run: ALTER TABLE "+t.quoted+" MODIFY "+columnSQL(c.name, c.columnType, false, ""))
	}
	cause := fmt.Sprintf("column %q, of type %.80s, cannot hold %.60q: %v", c.name, c.spelled, text, why)
	if slices.Contains(t.key, place) || t.isKeyValue {
		return reject(t.shown, "%s", cause)
	}
	roomy, dropIndex := "longtext CHARACTER SET utf8mb4", ""
	if c.kind == "binary" {
		roomy = "longblob"
	}
	if t.hasRowIndex { // which cannot have all of such a column
		dropIndex = " DROP KEY " + rowIndex + ","
	}
	return rejectUntil(t.shown, cause, fmt.Sprintf("Give it a type that can, as with: ALTER TABLE %s%s MODIFY %s %s", t.quoted, dropIndex, c.quoted, roomy))
}
