package postgres

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A transaction is one attempt to apply a span.
type transaction struct {
	pipeline
	log       string
	from      span.Position
	reseeding bool
	batches   map[*table]*batch
	latest    *batch   // that of the last mutation
	waiting   []*batch // those that may hold rows, in order of their first
	held      int      // about the bytes of those rows
	// cached are the tables that were described before this transaction, and are checked at its end.
	cached []*table
	// deferring is the first table whose constraint triggers wait for the end of the entry.
	deferring *table
	// isAltering and source are set during an alter, and freed are the names that tables have left in it.
	isAltering bool
	source     string
	freed      []pg.Name
}

// maxHeld bounds the rows that wait in batches. More would not make a COPY any cheaper. Updates gain nothing beyond a
// part of that, and are sent sooner, so that the server works while the rest is decoded.
const maxHeld, maxHeldUpdates = 2 << 20, 512 << 10

func (w *writer) begin(ctx context.Context, log string) *transaction {
	t := &transaction{pipeline: pipeline{writer: w, ctx: ctx}, log: log, batches: map[*table]*batch{}}
	t.queue(nil, "BEGIN", nil)
	return t
}

// end commits, unless the effects returned an error.
func (t *transaction) end(err error) error {
	defer t.release()
	if err != nil {
		return cmp.Or(t.send(), err) // that the position has moved comes first
	}
	t.flushAll()
	for _, table := range t.cached {
		t.checkUnaltered(table)
	}
	t.queue(nil, "COMMIT", nil)
	return t.send()
}

// release lets go of the span, and of buffers that a rare large row has grown.
func (t *transaction) release() {
	t.rows.Reset()
	for table := range t.batches {
		if table.id.inCopy && !table.isCopy { // another player may begin a copy at any time
			delete(t.tables, table.id)
		}
	}
	if cap(t.scratch)+cap(t.copyBuffers[0])+cap(t.copyBuffers[1]) > 4*maxHeld {
		t.scratch, t.copyBuffers = nil, [2][]byte{}
	}
}

// maxTables bounds the tables of a transaction, each of which takes several of the server's locks.
const maxTables = 200

// hasTooManyTables reports whether a span of several entries would be better cut in two.
func hasTooManyTables(s span.Span) bool {
	tables, last, entries := map[string]bool{}, "", 0
	for e := range s.Entries() {
		entries++
		for m := range e.Mutations() {
			if m.Table() != last {
				last = m.Table()
				tables[last] = true
			}
		}
		if entries > 1 && len(tables) > maxTables {
			return true
		}
	}
	return false
}

func (t *transaction) apply(s span.Span) error {
	t.reseeding = connector.IsReseed(s)
	for e := range s.Entries() {
		if err := t.applyEntry(e); err != nil {
			return err
		}
		t.fireDeferred()
	}
	return nil
}

func (t *transaction) applyEntry(e span.Entry) (err error) {
	var b *batch
	var replaced span.Mutation // a delete that waits for its put, which may be in another partition
	for m := range e.Mutations() {
		if piece, isPiece := m.Piece(); isPiece {
			var isWhole bool
			m, isWhole, err = t.assemble(m, piece)
			if err != nil {
				return err
			}
			if !isWhole {
				continue
			}
		}
		if replaced.Replaced() {
			deleted := replaced
			replaced = span.Mutation{}
			isItsPut := m.Op() == span.OpPut && m.Ordinal() == deleted.Ordinal()+1 && m.Table() == deleted.Table() && m.SchemaID() == deleted.SchemaID()
			if isItsPut && (m.Partial() || b.needsRealUpdates()) {
				if err := t.afterMutation(b, t.update(b, e, deleted, m)); err != nil {
					return err
				}
				continue
			}
			if err := t.afterMutation(b, t.mutate(b, e, deleted)); err != nil {
				return err
			}
		}
		if m.Op() == span.OpAlter {
			if err := t.applyAlter(e, m); err != nil {
				return err
			}
			continue
		}
		b, err = t.batchFor(e, m)
		if err != nil {
			return err
		}
		if m.Replaced() {
			replaced = m
		} else if err := t.afterMutation(b, t.mutate(b, e, m)); err != nil {
			return err
		}
	}
	if replaced.Replaced() {
		return t.afterMutation(b, t.mutate(b, e, replaced))
	}
	return nil
}

// afterMutation is called with the outcome of each mutation. It flushes if too much is held, or if triggers must see each row in turn.
func (t *transaction) afterMutation(b *batch, err error) error {
	switch {
	case err != nil:
	case t.held > maxHeld || t.held > maxHeldUpdates && b.hasRepeats:
		t.flushAll()
		t.start()
	case b.triggered:
		t.flushAll()
	}
	return cmp.Or(err, t.err)
}

// batchFor returns the batch that a mutation goes to, after flushing what it must not overtake.
func (t *transaction) batchFor(e span.Entry, m span.Mutation) (*batch, error) {
	id := tableID{m.Table(), m.SchemaID(), m.Copy() != span.NoCopy}
	// The rows of a copy itself are all new, and so is any put with no key.
	looksUp := m.Op() == span.OpDelete || m.Key() != nil && !m.Copied()
	isReady := func(tab *table) bool { return !looksUp || len(tab.key) > 0 || tab.forLookup }
	if b := t.latest; b != nil && b.id == id && isReady(b.table) {
		return b, nil
	}
	table, known := t.tables[id]
	known = known && isReady(table)
	if !known {
		schema, ok := e.Schema(m)
		if !ok && id.schema != 0 {
			return nil, fmt.Errorf("entry %d came without the schema of table %q", e.Index(), id.name)
		}
		t.flushAll()
		var err error
		table, err = t.openTable(id, schema, looksUp)
		if err != nil {
			return nil, err
		}
		id.name = table.id.name // which does not keep the span
		t.tables[id] = table
	}
	b := t.batches[table]
	if b == nil {
		b = &batch{table: table}
		t.batches[table] = b
		if !table.isCopy {
			t.addWriter(table)
		}
		if known {
			t.cached = append(t.cached, table)
		}
	}
	t.latest = b
	if !b.listed {
		for _, other := range t.waiting {
			if table.triggered || table.overlaps(other.table) {
				t.flushAll()
				break
			}
		}
	}
	return b, nil
}

// rowFor returns the row of a mutation that is about to be written.
func (t *transaction) rowFor(b *batch, e span.Entry, m span.Mutation) (pg.Row, error) {
	row, err := b.rowOf(&t.rows, t.log, e, m)
	if isRejection(err) {
		return nil, err
	} else if err != nil {
		return nil, reject(b.name, "the %v cannot be applied: %w", m.Op(), err)
	}
	t.deferTriggers(b.table)
	return row, nil
}

func (t *transaction) deferTriggers(tab *table) {
	if tab.deferrable && t.deferring == nil {
		t.deferring = tab
		t.queue(nil, "SET CONSTRAINTS ALL DEFERRED", nil)
	}
}

func (t *transaction) mutate(b *batch, e span.Entry, m span.Mutation) error {
	if m.Op() == span.OpTruncate {
		t.flush(b) // a row that would be rejected is so even if it does not last
		t.fireDeferred()
		if !b.isCopy {
			if err := t.claim(b.table); err != nil {
				return err
			}
		}
		t.queue(b.table, b.truncate, nil)
		return nil
	}
	if m.Op() > span.OpTruncate {
		return shard.Reject(fmt.Errorf("the PostgreSQL target does not know %v", m.Op()))
	}
	if m.Partial() {
		return t.merge(b, nil, m)
	}
	row, err := t.rowFor(b, e, m)
	if err != nil {
		return err
	}
	if !b.take(m, row) {
		t.flush(b)
		b.take(m, row)
	}
	if !b.listed {
		b.listed, t.waiting = true, append(t.waiting, b)
	}
	t.held += len(m.Key()) + len(m.Value()) + 8*len(row) + 16
	return nil
}

// fireDeferred runs constraint triggers now. Left to the commit, they would see later entries.
func (t *transaction) fireDeferred() {
	if t.deferring != nil {
		t.queue(t.deferring, "SET CONSTRAINTS ALL IMMEDIATE", nil)
		t.deferring = nil
	}
}

func (t *transaction) flushAll() {
	for _, b := range t.waiting {
		t.flush(b)
		b.listed = false
	}
	t.waiting, t.held = t.waiting[:0], 0
	t.rows.Reset()
}

// checkUnaltered fails the transaction if a table is no longer as described. By now the writes hold
// their lock on it.
//
// Reading the catalog would take longer than a small span does. But the server parses a prepared
// statement again after any change to a table that it names, and only then is the literal 'now' the
// start of this transaction. A change to a single partition does not have that effect.
func (t *transaction) checkUnaltered(table *table) {
	anyway := "f"
	if table.partitioned && time.Since(table.checked) > time.Second {
		anyway, table.checked = "t", time.Now()
	}
	t.queue(table, table.unaltered, texts(anyway, table.name.SQL(), table.shape))
}

// unalteredSQL differs for each schema of a table, so that each of them hears of a change.
func unalteredSQL(oid uint32, schema uint64) string {
	return fmt.Sprintf(`SELECT logplayer.fail('%s', 'the table was altered, so the target reads its definition again'), '%d'::regclass
		WHERE CASE WHEN $1 OR 'now'::timestamptz = now() THEN logplayer.shape(to_regclass($2)) IS DISTINCT FROM $3 END -- %d`, codeAltered, oid, schema)
}
