package postgres

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// outboxSchema has a table for each prefix of messages.
const outboxSchema = "outbox"

// A changeDecoder has what it takes to turn the stream's changes into mutations.
type changeDecoder struct {
	tables    map[uint32]namedTable // the tables that follow the stream, by oid
	relations map[uint32]*relation  // as the server last described them
	outbox    *span.Selector        // of prefixes; nil takes none
	old, new  tuple
}

type namedTable struct {
	name string
	tableState
}

// A relation is a table with the columns that its changes now have.
type relation struct {
	name string
	*mapper
	// identified means that an old key, when one is sent, is enough to find both the row and its partition.
	identified bool
	unfit      error // if set, there is no mapper
}

func newChangeDecoder(tables map[string]connector.TableState, outbox []string) changeDecoder {
	c := changeDecoder{tables: map[uint32]namedTable{}, relations: map[uint32]*relation{}}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		// A renamed table that is listed under both names has diverged under the old one.
		state := stateOf(tables[name])
		if other, taken := c.tables[state.Shape.OID]; !taken || other.Diverged != "" {
			c.tables[state.Shape.OID] = namedTable{name, state}
		}
	}
	if len(outbox) > 0 {
		selector, _ := span.NewSelector(outbox, 0, 0) // the config has checked the patterns
		c.outbox = &selector
	}
	return c
}

// describe takes a table's columns as of the changes that follow. Its key comes from its stored state, since
// under REPLICA IDENTITY FULL the message calls every column one.
func (st *stream) describe(ctx context.Context, body []byte) error {
	var m pglogrepl.RelationMessage
	if err := m.Decode(body); err != nil {
		return err
	}
	p, follows := st.tables[m.RelationID]
	if !follows {
		return nil
	}
	numbers := p.columnNumbers()
	var columns []span.Column
	var identity []string
	for _, c := range m.Columns {
		name, _ := st.replication.charset.Decode([]byte(c.Name)) // the schema refuses a name that is not text
		column, err := st.catalog.column(context.WithoutCancel(ctx), string(name), numbers[string(name)], columnType{c.DataType, c.TypeModifier}, p.MoneyScale)
		if err != nil {
			return err
		}
		columns = append(columns, column)
		if c.Flags&1 != 0 {
			identity = append(identity, column.Name)
		}
	}
	r := &relation{name: p.name}
	st.relations[m.RelationID] = r
	r.mapper, r.unfit = newMapper(p.name, columns, p.Shape.Key, p.Placement)
	if r.unfit != nil {
		return nil
	}
	needed := p.Shape.Key
	if p.Placement.Column != "" {
		needed = append(slices.Clip(needed), p.Placement.Column)
	}
	// Under FULL there is always an old row, unless a partition lacks it.
	r.identified = r.keyed() && m.ReplicaIdentity != identityFull[0] && !slices.ContainsFunc(needed, func(name string) bool { return !slices.Contains(identity, name) })
	err := st.feed.AddSchemas(r.schema)
	if errors.Is(err, connector.ErrNoRoomForSchemas) {
		r.unfit, err = err, nil
	}
	return err
}

// change appends the mutations of one change.
func (st *stream) change(ctx context.Context, m []byte, whole bool) error {
	switch kind := pglogrepl.MessageType(m[0]); {
	case kind == pglogrepl.MessageTypeMessage:
		return st.message(ctx, m[1:], whole)
	case kind == pglogrepl.MessageTypeTruncate:
		return st.truncate(ctx, m[1:])
	case len(m) < 5 || kind != pglogrepl.MessageTypeInsert && kind != pglogrepl.MessageTypeUpdate && kind != pglogrepl.MessageTypeDelete:
		return errMalformed
	}
	r, err := st.relation(binary.BigEndian.Uint32(m[1:]))
	if r == nil {
		return err
	}
	kind := pglogrepl.MessageType(m[0])
	if !st.readRows(r, kind, m[5:]) {
		return errMalformed
	}
	flaw := st.completeRows(r, kind, whole)
	if flaw == nil {
		err = st.addRows(ctx, r, kind)
		if !errors.Is(err, connector.ErrUnfit) {
			return err
		}
		flaw = err
	}
	row := st.new.row
	if kind == pglogrepl.MessageTypeDelete {
		row = st.old.row
	}
	st.feed.LeftOut(r.name, r.identify(row), flaw)
	return st.leaveOut(r, fmt.Errorf("it is to %s, and %w", r.identify(row), flaw))
}

// relation returns nil for a table whose changes do not go into the log.
func (st *stream) relation(oid uint32) (*relation, error) {
	r := st.relations[oid]
	if _, follows := st.tables[oid]; r == nil && follows {
		return nil, errMalformed
	} else if r != nil && r.unfit != nil {
		return nil, st.leaveOut(r, r.unfit)
	}
	return r, nil
}

// leaveOut marks a table as diverged before the stream goes on without one of its changes. Stopping instead
// would hold up every other table and keep the WAL, and a recopy would be the remedy all the same.
func (st *stream) leaveOut(r *relation, why error) error {
	return st.feed.Diverge(r.name, fmt.Sprintf("a change that commits at %v was left out: %v", st.current.LSN, why))
}

var errNotWhole = errors.New("without REPLICA IDENTITY FULL, PostgreSQL sent too little of the row")

// readRows reads a change's old and new row, and reports whether it has those that its kind must have.
func (st *stream) readRows(r *relation, kind pglogrepl.MessageType, b []byte) bool {
	b = st.new.read(st.old.read(b, 'K', 'O'), 'N', 'N')
	fits := func(t *tuple) bool { return !t.present || len(t.row) == r.width() }
	isDelete := kind == pglogrepl.MessageTypeDelete
	return len(b) == 0 && fits(&st.old) && fits(&st.new) && st.new.present != isDelete && (st.new.present || st.old.present)
}

// completeRows makes the rows what the log gets, or tells why the change must be left out.
func (st *stream) completeRows(r *relation, kind pglogrepl.MessageType, whole bool) (flaw error) {
	old, next := &st.old, &st.new
	if kind != pglogrepl.MessageTypeInsert && (!r.identified && (!old.present || old.marker != 'O') || len(old.unchanged) > 0) {
		flaw = errNotWhole
	}
	// A large value that an update leaves alone is only in the old row.
	for _, i := range next.unchanged {
		if !old.present || old.row[i] == nil {
			flaw = errNotWhole
			continue
		}
		next.row[i] = old.row[i]
	}
	if !whole {
		return pg.ErrRowTooLarge
	}
	flaw = cmp.Or(flaw, st.replication.charset.DecodeRow(next.row, r.columns), st.replication.charset.DecodeRow(old.row, r.columns))
	for _, t := range [...]*tuple{old, next} {
		if t.present {
			r.convertMoney(t.row)
		}
	}
	return flaw
}

func (st *stream) addRows(ctx context.Context, r *relation, kind pglogrepl.MessageType) error {
	switch {
	case kind == pglogrepl.MessageTypeDelete:
		return st.add(ctx, r.delete(st.old.row))
	case st.old.present && r.moves(st.old.row, st.new.row):
		return st.add(ctx, r.delete(st.old.row).AsReplaced(), r.put(st.new.row))
	}
	return st.add(ctx, r.put(st.new.row))
}

func (st *stream) truncate(ctx context.Context, body []byte) error {
	var m pglogrepl.TruncateMessage
	if err := m.Decode(body); err != nil {
		return err
	}
	var truncates []span.Mutation
	for _, oid := range m.RelationIDs {
		if r, err := st.relation(oid); err != nil {
			return err
		} else if r != nil {
			truncates = append(truncates, r.truncate())
		}
	}
	return st.add(ctx, truncates...)
}

// message takes one of pg_logical_emit_message: flags, an LSN, the prefix, a length and the content.
func (st *stream) message(ctx context.Context, body []byte, whole bool) error {
	prefix, content, ok := bytes.Cut(body[min(len(body), 9):], []byte{0})
	prefix, _ = st.replication.charset.Decode(prefix) // the log refuses a table whose name is not text
	switch {
	case st.outbox == nil || string(prefix) == fencePrefix || !st.outbox.TakesTable(string(prefix)):
		return nil
	case whole && (!ok || len(content) < 4):
		return errMalformed
	}
	err := fmt.Errorf("%w: it is far too large", connector.ErrUnfit)
	if whole {
		err = st.add(ctx, span.Put(pg.Name{Schema: outboxSchema, Table: string(prefix)}.String(), nil, content[4:]))
	}
	if errors.Is(err, connector.ErrUnfit) { // no copy could bring it back, so it is not left out
		return problem.Halt(problem.Errorf("a message with the prefix %.80q commits at %v, and %w", prefix, st.current.LSN, err).
			Fix("To go on without it, take the prefix out of `outbox` until the source is past it"))
	}
	return err
}
