package postgres

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A transaction is one attempt to apply a span.
type transaction struct {
	pipeline
	batches map[*table]*batch
	waiting []*batch // those that may hold rows, in order of their first
	held    int      // about the bytes of those rows
	// remembered are the tables that were described before this transaction, and are checked at its end.
	remembered []*table
	// deferring is the first table whose constraint triggers wait for the end of the entry.
	deferring *table
}

// maxHeld bounds the rows that wait in batches. More would not make statements any cheaper.
const maxHeld = 2 << 20

func (w *writer) begin(ctx context.Context) *transaction {
	t := &transaction{pipeline: pipeline{writer: w, ctx: ctx}, batches: map[*table]*batch{}}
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
	for _, table := range t.remembered {
		t.checkUnaltered(table)
	}
	t.queue(nil, "COMMIT", nil)
	return t.send()
}

// release lets go of the span, and of buffers that a rare large row has grown.
func (t *transaction) release() {
	if t.rows.reset(); cap(t.scratch) > 2*maxHeld {
		t.scratch = nil
	}
}

func (t *transaction) apply(log string, s span.Span) error {
	var b *batch
	for e := range s.Entries() {
		for m := range e.Mutations() {
			if id := (tableID{m.Table(), m.SchemaID()}); b == nil || b.id != id {
				var err error
				if b, err = t.batchFor(id, e, m); err != nil {
					return err
				}
			}
			if err := t.mutate(b, log, e, m); err != nil {
				return err
			}
			if t.held > maxHeld || b.triggered {
				t.flushAll()
			}
			if t.err != nil {
				return t.err
			}
		}
		t.fireDeferred()
	}
	return nil
}

// batchFor returns the batch that a mutation goes to, after flushing what it must not overtake.
func (t *transaction) batchFor(id tableID, e span.Entry, m span.Mutation) (*batch, error) {
	table, known := t.tables[id]
	if !known {
		schema, ok := e.Schema(m)
		if !ok && id.schema != 0 {
			return nil, fmt.Errorf("entry %d came without the schema of table %q", e.Index(), id.name)
		}
		t.flushAll()
		var err error
		if table, err = t.openTable(id, schema); err != nil {
			return nil, err
		}
		t.tables[id] = table
	}
	b := t.batches[table]
	if b == nil {
		b = &batch{table: table}
		if t.batches[table] = b; known {
			t.remembered = append(t.remembered, table)
		}
	}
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

func (t *transaction) mutate(b *batch, log string, e span.Entry, m span.Mutation) error {
	if m.Op() == span.OpTruncate {
		t.flush(b) // a row that would be rejected is so even if it does not last
		t.fireDeferred()
		t.queue(b.table, b.truncate, nil)
		return nil
	}
	if m.Op() > span.OpTruncate {
		return shard.Reject(fmt.Errorf("the PostgreSQL target does not know %v", m.Op()))
	}
	row, err := b.rowOf(&t.rows, log, e, m)
	if err != nil {
		return reject(b.name, "the %v cannot be applied: %w", m.Op(), err)
	}
	if b.deferrable && t.deferring == nil {
		t.deferring = b.table
		t.queue(nil, "SET CONSTRAINTS ALL DEFERRED", nil)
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
	t.rows.reset()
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
