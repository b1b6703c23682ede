package postgres

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/internal/connector/mapping"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// outboxSchema has a table for each prefix of messages.
const outboxSchema = "outbox"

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
	oid := binary.BigEndian.Uint32(m[1:])
	r, err := st.relation(ctx, oid)
	if r == nil {
		return err
	}
	kind := pglogrepl.MessageType(m[0])
	if !st.readRows(r, kind, m[5:]) {
		return errMalformed
	}
	st.old.reorder(r.order)
	st.new.reorder(r.order)
	r.out.blank(&st.old)
	r.out.blank(&st.new)
	flaw := st.completeRows(r, kind, whole)
	if errors.Is(flaw, errNotWhole) {
		st.invalidate(r.state, flaw.Error())
		return nil
	}
	if flaw == nil {
		if err := st.admit(ctx, r); err != nil || r.mapper == nil {
			return err
		}
	}
	if flaw == nil {
		err = st.addRows(ctx, r, kind)
		if !errors.Is(err, connector.ErrUnfit) {
			return err
		}
		flaw = err
	}
	// Stopping instead would hold up every other table and keep the WAL, and no copy could bring the row either.
	row := st.new.row
	if kind == pglogrepl.MessageTypeDelete {
		row = st.old.row
	}
	row = r.out.apply(row)
	st.feed.LeftOut(r.Schema.Table(), r.out.Identify(row), flaw)
	st.feed.Diverge(r.Schema.Table(), r.out.Key(row), fmt.Sprintf("a change that commits at %v was left out: it is to %s, and %v", st.current.LSN, r.out.Identify(row), flaw))
	return nil
}

var errNotWhole = errors.New("without REPLICA IDENTITY FULL, PostgreSQL sent too little of the row")

// readRows reads a change's old and new row, and reports whether it has those that its kind must have.
func (st *stream) readRows(r *relation, kind pglogrepl.MessageType, b []byte) bool {
	b = st.new.read(st.old.read(b, 'K', 'O'), 'N', 'N')
	fits := func(t *tuple) bool { return !t.present || len(t.row) == r.Width() }
	isDelete := kind == pglogrepl.MessageTypeDelete
	return len(b) == 0 && fits(&st.old) && fits(&st.new) && st.new.present != isDelete && (st.new.present || st.old.present)
}

// completeRows makes the rows what the log gets, or tells why the change must be left out.
func (st *stream) completeRows(r *relation, kind pglogrepl.MessageType, whole bool) (flaw error) {
	old, next := &st.old, &st.new
	if kind != pglogrepl.MessageTypeInsert && (!r.identified && (!old.present || old.marker != 'O') || len(old.unchanged) > 0) {
		flaw = errNotWhole
	}
	// A large value that an update leaves alone is only in the old row, if it is there at all.
	next.unchanged = slices.DeleteFunc(next.unchanged, func(i int) bool {
		if old.present && old.row[i] != nil {
			next.row[i] = old.row[i]
		} else if !r.Keyed() || r.Places(i) || r.needsWholeRows || r.out.where != nil {
			flaw = errNotWhole
		}
		return next.row[i] != nil
	})
	if !whole {
		return pg.ErrRowTooLarge
	}
	flaw = cmp.Or(flaw, st.replication.charset.DecodeRow(next.row, r.Columns), st.replication.charset.DecodeRow(old.row, r.Columns))
	for _, t := range [...]*tuple{old, next} {
		if t.present {
			r.convertMoney(t.row)
		}
	}
	return flaw
}

// taken reports whether targets may have had the row, and whether they are to have it.
func (st *stream) taken(where *choose.Condition, kind pglogrepl.MessageType) (was, is bool, err error) {
	was = kind != pglogrepl.MessageTypeInsert
	if st.old.present && st.old.marker == 'O' {
		was, err = where.Takes(st.old.row)
	}
	if st.new.present && err == nil {
		is, err = where.Takes(st.new.row)
	}
	return was, is, err
}

func (st *stream) addRows(ctx context.Context, r *relation, kind pglogrepl.MessageType) error {
	was, is, err := st.taken(r.out.where, kind)
	if err != nil || !was && !is {
		return err
	}
	var old, next pg.Row
	if st.new.present {
		next = r.out.apply(st.new.row)
		old = next // which has the same key, if no old row is sent
	}
	if st.old.present {
		old = r.out.apply(st.old.row)
	}
	var before pg.Row // a delete from a table with no key has it as its value
	if was && st.old.present && st.old.marker == 'O' && r.out.Keyed() {
		before = old
	}
	if !is {
		return st.add(ctx, r.partition, st.withOrigin(r.out.Delete(old), r.out.mapper, before))
	}
	var put span.Mutation
	if len(st.new.unchanged) > 0 {
		put = r.out.PartialPut(next, r.out.placesOf(st.new.unchanged))
	} else {
		put = r.out.Put(next)
	}
	if was && st.old.present && r.out.Moves(old, next) {
		return st.add(ctx, r.partition, st.withOrigin(r.out.Delete(old).AsReplaced(), r.out.mapper, before), st.withOrigin(put, nil, nil))
	}
	if was {
		put = put.AsUpdated()
	}
	return st.add(ctx, r.partition, st.withOrigin(put, r.out.mapper, before))
}

// withOrigin gives a mutation of the present change its origin, if a target wants that. The old row may be nil.
func (st *stream) withOrigin(m span.Mutation, rows *mapper, before pg.Row) span.Mutation {
	if !st.feed.WantsOrigins(m.Table()) {
		return m
	}
	origin := st.origin
	if before != nil {
		origin.Before = rows.Encoder.AppendRow(st.oldRow[:0], before)
		if cap(origin.Before) <= mapping.KeptBuffer {
			st.oldRow = origin.Before
		}
	}
	return m.WithOrigin(origin)
}

// truncate may be repeated after a failure, since no other change comes between its tables.
func (st *stream) truncate(ctx context.Context, body []byte) error {
	var m pglogrepl.TruncateMessage
	if err := m.Decode(body); err != nil {
		return err
	}
	var tables []uint32
	partitions := map[uint32][]uint32{}
	for _, oid := range m.RelationIDs {
		r, err := st.relation(ctx, oid)
		if err != nil {
			return err
		}
		if r != nil && partitions[r.table] == nil {
			tables = append(tables, r.table)
		}
		if r != nil {
			partitions[r.table] = append(partitions[r.table], r.partition)
		}
	}
	for _, oid := range tables {
		if err := st.truncateTable(ctx, oid, partitions[oid]); err != nil {
			return err
		}
	}
	return nil
}

// truncateTable is given the partitions that were truncated, or 0 for the table itself.
func (st *stream) truncateTable(ctx context.Context, oid uint32, partitions []uint32) (err error) {
	t, isFollowed := st.stateByOID(oid, nil)
	switch {
	case !isFollowed:
	case partitions[0] == 0 || !slices.ContainsFunc(t.Shape.Leaves, func(l leaf) bool { return !slices.Contains(partitions, l.OID) }):
		err = st.add(ctx, 0, st.withOrigin(span.Truncate(t.name.String()).WithSchema(t.Schema), nil, nil))
	case t.Shape.hasPortablePartitions():
		err = st.feed.EmptyPartitions(ctx, st.changes, t.name.String(), partitions)
		st.follow(oid, t.name.String())
	default:
		st.invalidate(t, "a partition was truncated")
	}
	return err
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
		err = st.add(ctx, 0, span.Put(pg.Name{Schema: outboxSchema, Table: string(prefix)}.String(), nil, content[4:]))
	}
	if errors.Is(err, connector.ErrUnfit) { // no copy could bring it back, so it is not left out
		return problem.Halt(problem.Errorf("a message with the prefix %.80q commits at %v, and %w", prefix, st.current.LSN, err).
			Fix("To go on without it, take the prefix out of `outbox` until the source is past it"))
	}
	return err
}
