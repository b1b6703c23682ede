package postgres

import (
	"slices"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// flush turns a batch into statements.
func (t *transaction) flush(b *batch) {
	mayBeNew := !b.hasRepeats
	early, puts, superseded, late, adds := b.empty()
	for _, check := range b.lossless {
		for _, rows := range [...][]pg.Row{puts, superseded, early, late} {
			t.queueAll(b.table, check, rows)
		}
	}
	t.delete(b.table, early)
	t.put(b.table, puts, mayBeNew)
	t.queueAll(b.table, b.try, superseded)
	t.delete(b.table, late)
	t.queueAll(b.table, b.checkAdd, adds)
	t.queueAll(b.table, b.add, adds)
}

func (t *transaction) delete(table *table, rows []pg.Row) {
	if table.delete.forMany == "" {
		t.queueEach(table, table.delete, rows)
	} else {
		t.queueAll(table, table.delete, rows)
	}
}

// minCopy is how many rows make up for the round trips of a COPY.
const minCopy = 256

func (t *transaction) put(table *table, rows []pg.Row, mayBeNew bool) {
	copyable := len(rows) >= minCopy && table.copy != ""
	switch {
	case copyable && len(table.key) == 0:
		t.queueCopy(table, rows)
	case copyable && mayBeNew && t.copyIfNew(table, rows):
	case table.put.forMany == "":
		t.queueEach(table, table.put, rows)
	default:
		t.queueAll(table, table.put, rows)
	}
}

// copyIfNew writes the rows if none of their keys is there yet, and tells whether it did. A put
// does not say whether it is an insert, and COPY takes half the time of an upsert.
func (t *transaction) copyIfNew(table *table, rows []pg.Row) bool {
	if table.copyPause > 0 {
		table.copyPause--
		return false
	}
	if t.anyExists(table, rows) {
		return false
	}
	t.queue(nil, "SAVEPOINT copy", nil)
	if t.send() != nil {
		return false
	}
	err := t.copy(table, rows)
	if pg.Code(err) == codeDuplicate {
		// A COPY that fails leaves dead rows, and a line in the server's log.
		table.copyBackoff = min(2*table.copyBackoff+1, 255)
		table.copyPause = table.copyBackoff
		_ = t.keepError(nil, run(t.ctx, t.conn, "ROLLBACK TO copy; RELEASE copy")) // the error is kept
		return false
	}
	table.copyBackoff /= 2
	if t.keepError(table, err) == nil {
		t.queue(nil, "RELEASE copy", nil)
	}
	return true
}

// anyExists looks up a sample of the rows.
func (t *transaction) anyExists(table *table, rows []pg.Row) bool {
	if t.send() != nil {
		return false
	}
	var sample []pg.Row
	for run := range slices.Chunk(rows, len(rows)/32) {
		sample = append(sample, run[0])
	}
	result := t.conn.ExecParams(t.ctx, table.find.forMany, t.arrays(table.find, sample), nil, binaryFormat, nil).Read()
	return t.keepError(table, result.Err) == nil && len(result.Rows) > 0
}
