package postgres

import (
	"bytes"
	"hash/maphash"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A batch is mutations of one table that can be written as a few sets, with the effect and the
// errors that they would have one by one. Its puts are written in order, no two with one key. Its
// deletes are written before them if they are early, and otherwise after. Adds come last.
type batch struct {
	*table
	listed bool // it is in transaction.waiting

	writes []write
	// latest maps the hash of each key to its place in writes. For a table with no key, it instead maps the hash
	// of each row to how many of its puts no delete has matched, within writes[:counted].
	latest  map[uint64]int
	counted int
	// superseded are puts that a later write has replaced. They are checked, but not written.
	superseded []pg.Row
	hasRepeats bool // a key has come twice
	sums       sums
}

type write struct {
	row    pg.Row
	delete bool
	early  bool
}

// take adds a mutation, or returns false if the batch must be flushed first. An empty one takes any.
func (b *batch) take(m span.Mutation, row pg.Row) bool {
	w := write{row: row, delete: m.Op() == span.OpDelete, early: b.ordered}
	switch {
	case m.Op() == span.OpAdd:
		return (len(b.sums.list) == 0 || !b.ordered && !b.constrained) && b.sums.add(row, m.Delta())
	case len(b.sums.list) > 0 && (b.ordered || b.sums.has(row)):
		return false
	case b.ordered && w.delete && len(b.writes) > 0 && !b.writes[len(b.writes)-1].delete:
		return false
	case len(b.key) == 0:
		b.takeKeyless(w)
		return true
	}
	hash := hashOf(row, b.key)
	at, seen := b.latest[hash]
	if !seen || b.ordered && b.writes[at].delete {
		b.setLatest(hash, len(b.writes))
		b.writes = append(b.writes, w)
		return true
	}
	old := &b.writes[at]
	if !b.replaces(w, *old) {
		return false
	}
	b.hasRepeats = true
	if !old.delete && (w.delete || !b.failsAlike(old.row, w.row)) {
		b.superseded = append(b.superseded, old.row)
	}
	*old = w
	return true
}

// takeKeyless puts a delete after the puts if it is of a row that one of them adds, and otherwise
// before them. So one that matches nothing cannot remove a row that came after it.
func (b *batch) takeKeyless(w write) {
	if w.delete && !b.ordered {
		for _, put := range b.writes[b.counted:] { // only now, so that a table with no deletes is spared this
			hash := hashOf(put.row, b.written)
			b.setLatest(hash, b.latest[hash]+1)
		}
		b.counted = len(b.writes) + 1
		hash := hashOf(w.row, b.written)
		w.early = b.latest[hash] == 0
		if !w.early {
			b.latest[hash]--
		}
	}
	b.writes = append(b.writes, w)
}

func (b *batch) setLatest(hash uint64, n int) {
	if b.latest == nil {
		b.latest = map[uint64]int{}
	}
	b.latest[hash] = n
}

// safeIndexBytes of text are sure to fit in an index's row.
const safeIndexBytes = 600

// replaces reports whether a write may take the place of an earlier one with the same hash.
func (b *batch) replaces(w, old write) bool {
	if !b.exact || !b.unique || !same(w.row, old.row, b.key) {
		return false
	}
	if old.delete {
		return w.delete || !b.hasOwnColumns // whose values the delete would have removed
	}
	indexed := 0
	for _, c := range b.indexed {
		indexed += len(old.row[c])
	}
	if w.delete {
		return len(b.enforced) == 0 && indexed <= safeIndexBytes
	}
	return same(w.row, old.row, b.enforced) && (indexed <= safeIndexBytes || same(w.row, old.row, b.indexed))
}

// failsAlike reports whether the server would refuse a row only if it also refuses the one that replaces it, as when they
// differ only in a counter or a time.
func (b *batch) failsAlike(old, next pg.Row) bool {
	if b.constrained || len(b.written) < len(b.all) {
		return false
	}
	var scratch [64]byte
	for c, value := range old {
		if bytes.Equal(value, next[c]) && (value == nil) == (next[c] == nil) {
			continue
		}
		check := b.columns[c].checksValue
		if value == nil || check == nil {
			return false
		}
		if _, ok := check(scratch[:0], value); !ok {
			return false
		}
	}
	return true
}

// empty returns the batch's rows, and leaves it with none.
func (b *batch) empty() (early, puts, superseded, late, adds []pg.Row) {
	for _, w := range b.writes {
		if w.delete && w.early {
			early = append(early, w.row)
			continue
		}
		if w.delete {
			late = append(late, w.row)
			continue
		}
		if puts == nil {
			puts = make([]pg.Row, 0, len(b.writes))
		}
		puts = append(puts, w.row)
	}
	superseded, adds = b.superseded, b.sums.rows()
	if len(b.writes) < 1024 { // clearing takes time by the most that it has held
		b.latest = nil
	}
	clear(b.latest)
	clear(b.writes)
	b.writes, b.counted, b.superseded, b.hasRepeats, b.sums = b.writes[:0], 0, nil, false, sums{}
	return early, puts, superseded, late, adds
}

func same(a, b pg.Row, columns []int) bool {
	for _, c := range columns {
		if !bytes.Equal(a[c], b[c]) || (a[c] == nil) != (b[c] == nil) {
			return false
		}
	}
	return true
}

var seed = maphash.MakeSeed()

func hashOf(row pg.Row, columns []int) (hash uint64) {
	for _, c := range columns {
		hash = 31*hash + maphash.Bytes(seed, row[c])
	}
	return hash
}
