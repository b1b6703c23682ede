package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
	"github.com/logplayer/logplayer/span"
)

// rowScratch is what the stream keeps between rows, so that a change allocates nothing.
type rowScratch struct {
	relations          map[uint64]*relation
	oldCells, newCells [][]byte
	old, new           rowBuffer
	before             []byte
	mutations          []span.Mutation
}

func (st *stream) changeRows(ctx context.Context, e binlog.Event) error {
	r := st.relationOf(e)
	if r == nil || r.table == nil && r.dependents == nil && !st.history.knows(r.own) { // a statement's end may name no table
		return nil
	}
	rows, err := e.Rows()
	if err != nil {
		return err
	}
	if r.table == nil || !r.table.isInGraph || !rows.IsWhole {
		st.history.miss(r.own, st.offset)
	}
	if !rows.IsWhole || r.Columns == nil {
		st.passOver(r, rows)
		return nil
	}
	for s := &st.rows; rows.HasMore() && err == nil; st.change++ {
		if rows.HasOld {
			s.oldCells, err = rows.Read(r.TableMap, s.oldCells)
		}
		if rows.HasNew && err == nil {
			s.newCells, err = rows.Read(r.TableMap, s.newCells)
		}
		if err == nil && st.change >= st.known {
			err = st.changeRow(ctx, r, &rows)
		}
	}
	return err
}

// passOver invalidates all that rows which cannot be read may have changed.
func (st *stream) passOver(r *relation, rows binlog.Rows) {
	const cause = "a session has logged only parts of rows, with binlog_row_image or binlog_row_value_options"
	for _, d := range r.dependents {
		if rows.HasOld {
			st.invalidate(d.table, cause)
		}
	}
	if r.table != nil {
		st.invalidate(r.table.name, cause)
	}
}

func (st *stream) changeRow(ctx context.Context, r *relation, rows *binlog.Rows) error {
	s, t := &st.rows, r.table
	var c change
	var flaw error
	hasFlaws := false
	for _, image := range [...]struct {
		isThere bool
		cells   [][]byte
		buffer  *rowBuffer
		row     *sqlrow.Row
	}{{rows.HasOld, s.oldCells, &s.old, &c.old}, {rows.HasNew, s.newCells, &s.new, &c.new}} {
		if t == nil || !image.isThere {
			continue
		}
		if err := t.fromCells(ctx, image.buffer, r.TableMap, r.places, image.cells); err != nil {
			return err
		}
		*image.row, flaw, hasFlaws = image.buffer.Row, cmp.Or(flaw, image.buffer.flaw), hasFlaws || image.buffer.hasFlaws
	}
	c.table = t
	if t != nil && t.isInGraph || r.dependents != nil {
		if err := st.followCascades(ctx, r, rows, c, hasFlaws); err != nil {
			return err
		}
	}
	return st.send(ctx, c, flaw)
}

// A change is to one row, with all of its table's columns. An insert has no old row, and a delete no new one.
type change struct {
	table    *table
	old, new sqlrow.Row
}

// send appends a change if its table's go into the log. One that the log cannot take is left out, and marks the table:
// stopping instead would hold up every other table, and no copy could bring the row either.
func (st *stream) send(ctx context.Context, c change, flaw error) error {
	if c.table == nil || c.table.out == nil {
		return nil
	}
	out := c.table.out
	if flaw == nil {
		flaw = st.addChange(ctx, out, c)
	}
	if !errors.Is(flaw, connector.ErrUnfit) {
		return flaw
	}
	row := c.new
	if row == nil {
		row = c.old
	}
	row = out.hider.Apply(row)
	st.feed.LeftOut(c.table.name, out.Identify(row), flaw)
	st.feed.Diverge(c.table.name, out.Key(row), fmt.Sprintf("a change before %v was left out: it is to %s, and %v", st.next.Position, out.Identify(row), flaw))
	return nil
}

func (st *stream) addChange(ctx context.Context, out *outlet, c change) (err error) {
	// These are as the log gets them, and nil if the filter does not take them.
	taken := func(row sqlrow.Row) sqlrow.Row {
		isTaken := false
		if row != nil && err == nil {
			isTaken, err = out.where.Takes(row)
		}
		if !isTaken {
			return nil
		}
		return out.hider.Apply(row)
	}
	old, next := taken(c.old), taken(c.new)
	var before func() []byte
	if old != nil && out.Keyed() { // a delete from a table with no key has the old row as its value
		before = func() []byte { st.rows.before = out.Encoder.AppendRow(st.rows.before[:0], old); return st.rows.before }
	}
	var removal, put span.Mutation
	removes := old != nil && (next == nil || out.Moves(old, next))
	if removes {
		removal = out.place(out.Delete(old), old)
	}
	if next != nil {
		put = out.place(out.Put(next), next)
	}
	switch {
	case err != nil || old == nil && next == nil:
		return err
	case next == nil:
		return st.add(ctx, st.withOrigin(removal, before))
	case removes:
		return st.add(ctx, st.withOrigin(removal.AsReplaced(), before), st.withOrigin(put, nil))
	case old != nil:
		put = put.AsUpdated()
	}
	return st.add(ctx, st.withOrigin(put, before))
}
