package mysql

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// errNoHistory means that the source cannot tell which rows a cascade has changed.
var errNoHistory = errors.New("the source was not there to see which rows that has changed")

// followCascades appends what a change has cascaded to, before the change itself. Where it cannot, it has those tables copied.
func (st *stream) followCascades(ctx context.Context, r *relation, rows *binlog.Rows, c change, hasFlaws bool) error {
	cascaded, err := []change(nil), errNoHistory
	if c.table != nil && c.table.isInGraph && !hasFlaws {
		cascaded, err = st.cascade(ctx, c, rows.Cascades)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, each := range cascaded {
		if err := st.send(ctx, each, nil); err != nil {
			return err
		}
	}
	if err != nil {
		st.history.miss(r.own, st.offset)
	}
	for _, d := range r.dependents {
		if err == nil && st.history.graph.Load().explains(d) {
			continue
		}
		if rows.Cascades && rows.HasOld && (!rows.HasNew && d.OnDelete || rows.HasNew && d.OnUpdate && st.hasChanged(r, d.Columns)) {
			st.invalidate(d.table, fmt.Sprintf("a change to %v may have cascaded to it, and %v", r.own, cmp.Or(err, errNoHistory)))
		}
	}
	return nil
}

// hasChanged reports whether an update may have changed one of some columns.
func (st *stream) hasChanged(r *relation, columns []string) bool {
	return slices.ContainsFunc(columns, func(name string) bool {
		i := slices.IndexFunc(r.Columns, func(c binlog.Column) bool { return strings.EqualFold(c.Name, name) })
		return i < 0 || differ(st.rows.oldCells[i], st.rows.newCells[i])
	})
}

func differ(a, b []byte) bool { return !bytes.Equal(a, b) || (a == nil) != (b == nil) }

// cascade records a change, and returns all that it has caused, the deepest first.
func (st *stream) cascade(ctx context.Context, c change, cascades bool) ([]change, error) {
	h := &st.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.record(st.offset, c)
	if !cascades {
		return nil, nil
	}
	run := cascading{stream: st, graph: h.graph.Load()}
	if err := run.follow(ctx, c); err != nil {
		return nil, err
	}
	return run.caused, nil
}

// A cascading does what InnoDB did for one change. It needs the history's mu.
type cascading struct {
	*stream
	graph  *graph
	caused []change
}

func (c *cascading) follow(ctx context.Context, parent change) error {
	for i := 0; parent.old != nil && i < len(c.graph.children[parent.table.own]); i++ {
		key := c.graph.children[parent.table.own][i]
		places := parent.table.shape.places(key.referenced)
		if slices.Contains(places, -1) {
			return errNoHistory
		}
		act, old, next := key.onDelete, pick(parent.old, places), make(sqlrow.Row, len(places))
		if parent.new != nil {
			act = key.onUpdate
			if !slices.ContainsFunc(places, func(i int) bool { return differ(parent.old[i], parent.new[i]) }) {
				continue
			} else if act == cascade {
				next = pick(parent.new, places)
			}
		}
		if act == noAction || slices.ContainsFunc(old, func(value []byte) bool { return value == nil }) {
			continue
		}
		if act == cascade && parent.new == nil {
			next = nil
		}
		if err := c.changeChildren(ctx, key, old, next); err != nil {
			return err
		}
	}
	return nil
}

func pick(row sqlrow.Row, places []int) (picked sqlrow.Row) {
	for _, place := range places {
		picked = append(picked, row[place])
	}
	return picked
}

// changeChildren gives the rows that have some values in a foreign key the next ones, or with nil deletes them.
func (c *cascading) changeChildren(ctx context.Context, key reference, old, next sqlrow.Row) error {
	t := c.tableOf(key.child)
	if t == nil || !t.isInGraph {
		return errNoHistory
	}
	places := t.shape.places(key.columns)
	children, err := c.referring(ctx, t, places, old)
	if err != nil || len(children) == 0 {
		return err
	}
	if t.shape.Key == nil && c.graph.children[t.own] != nil {
		return fmt.Errorf("%v has no key, and foreign keys refer to it", t.own)
	}
	if next != nil && slices.ContainsFunc(t.shape.Columns, func(g column) bool {
		return slices.ContainsFunc(key.columns, func(name string) bool { return sqlrow.Mentions(strings.ToLower(g.Expression), strings.ToLower(name)) })
	}) {
		return fmt.Errorf("a generated column of %v depends on that foreign key", t.own)
	}
	for _, row := range children {
		row, err = c.stillReferring(ctx, t, places, row)
		if err != nil {
			return err
		} else if row == nil {
			continue
		}
		child := change{table: t, old: row}
		if next != nil {
			child.new = slices.Clone(row)
			for i, place := range places {
				child.new[place] = next[i]
			}
		}
		c.history.record(c.offset, child)
		if err := c.follow(ctx, child); err != nil {
			return err
		}
		c.caused = append(c.caused, child)
	}
	if c.history.current == nil { // they were too many
		return errTooMany
	}
	return nil
}

var errTooMany = errors.New("that has changed more rows than the source can hold")

// stillReferring returns a child as it is now, since the cascade of an earlier one may have reached it, or nil.
func (c *cascading) stillReferring(ctx context.Context, t *table, places []int, row sqlrow.Row) (sqlrow.Row, error) {
	if err := c.catchUp(ctx); err != nil {
		return nil, err
	}
	i, hasChanged := c.history.index.latest[t.idOf(row)]
	if !hasChanged {
		return row, nil
	}
	now := c.history.changes[i].row
	if now == nil || slices.ContainsFunc(places, func(place int) bool { return differ(now[place], row[place]) }) {
		return nil, nil
	}
	return now, nil
}

// A pastIndex finds rows among a history's changes. It is made only when a cascade needs it.
type pastIndex struct {
	// covered is how many of the changes it has.
	covered int
	latest  map[rowID]int
	// referring has the changes whose rows have some values in a foreign key.
	referring map[referred][]int
}

// referred is a table, the places of a foreign key's columns, and the weights of their values.
type referred struct {
	table           sqlrow.Name
	places, weights string
}

func (c *cascading) referredBy(ctx context.Context, t *table, places []int, values sqlrow.Row) (referred, error) {
	columns := make([]collated, len(places))
	for i, place := range places {
		columns[i] = collated{i, t.shape.Columns[place].Collation}
	}
	weights, err := c.texts.appendWeights(ctx, nil, values, columns)
	return referred{t.own, fmt.Sprint(places), string(weights)}, err
}

// catchUp adds the latest changes to the index.
func (c *cascading) catchUp(ctx context.Context) error {
	h := &c.history
	if h.current == nil {
		return errTooMany
	}
	if h.index.latest == nil {
		h.index = pastIndex{latest: map[rowID]int{}, referring: map[referred][]int{}}
	}
	for ; h.index.covered < len(h.changes); h.index.covered++ {
		past := h.changes[h.index.covered]
		h.index.latest[past.id] = h.index.covered
		t := c.tableOf(past.id.table)
		if t == nil || !t.isInGraph {
			return errNoHistory
		}
		for _, key := range c.graph.tables[t.own].foreignKeys {
			places := t.shape.places(key.columns)
			if past.row == nil || slices.ContainsFunc(places, func(place int) bool { return past.row[place] == nil }) {
				continue
			}
			by, err := c.referredBy(ctx, t, places, pick(past.row, places))
			if err != nil {
				return err
			}
			h.index.referring[by] = append(h.index.referring[by], h.index.covered)
		}
	}
	return nil
}

// referring returns the rows that have some values in some columns, at the stream's place.
func (c *cascading) referring(ctx context.Context, t *table, places []int, values sqlrow.Row) (rows []sqlrow.Row, err error) {
	h := &c.history
	h.advance(c.offset)
	if h.current == nil {
		return nil, errNoHistory
	}
	by, err := c.referredBy(ctx, t, places, values)
	if err := cmp.Or(err, c.catchUp(ctx)); err != nil {
		return nil, err
	}
	var removed []sqlrow.Row
	for _, i := range h.index.referring[by] {
		switch past := h.changes[i]; {
		case t.shape.Key == nil && past.offset < h.current.end: // the view may have seen it, and it must count just once
			return nil, errNoHistory
		case past.removes:
			removed = append(removed, past.row)
		case h.index.latest[past.id] == i:
			rows = append(rows, past.row)
		}
	}
	condition, err := t.shape.comparison(places, "=", values)
	if err != nil {
		return nil, err
	}
	var read rowBuffer
	conn, room := h.current.conn, maxHistoryBytes/2
	// Going back to the savepoint lets go of the table, which a migration would otherwise have to wait for.
	err = conn.Exec(ctx, "SAVEPOINT before_reading")
	if err == nil {
		err = conn.Each(ctx, selection(t.own, t.shape, nil)+" WHERE "+condition, func(fields []wire.FieldValue) error {
			if err := t.fromFields(ctx, &read, fields); err != nil || read.hasFlaws {
				return cmp.Or(err, errNotText)
			}
			if _, hasChanged := h.index.latest[t.idOf(read.Row)]; !hasChanged {
				rows, room = append(rows, cloneRow(read.Row)), room-sizeOf(read.Row)
			}
			if room < 0 {
				return errTooMany
			}
			return nil
		})
	}
	if err := cmp.Or(err, conn.Exec(ctx, "ROLLBACK TO SAVEPOINT before_reading")); err != nil || removed == nil {
		return rows, err
	}
	return withoutEach(rows, removed)
}

// withoutEach takes one equal row out for each that was removed.
func withoutEach(rows, removed []sqlrow.Row) ([]sqlrow.Row, error) {
	spell := func(row sqlrow.Row) string {
		var b []byte
		for _, value := range row {
			b = appendValue(b, value)
		}
		return string(b)
	}
	counts := map[string]int{}
	for _, row := range removed {
		counts[spell(row)]++
	}
	left := slices.DeleteFunc(rows, func(row sqlrow.Row) bool {
		text := spell(row)
		counts[text]--
		return counts[text] >= 0
	})
	if len(left)+len(removed) != len(rows) {
		return nil, errNoHistory
	}
	return left, nil
}
