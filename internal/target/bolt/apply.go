package bolt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/row/kv"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A write is a put, delete or add that waits for its table to be flushed.
type write struct {
	key, value []byte
	delta      int64
	order      int
	op         span.Op
	partial    bool
}

// A place is a table, or its copy.
type place struct {
	table  string
	inCopy bool
}

// An application is one span on its way into one transaction. It writes each table in key order. bbolt splits pages only
// when it commits, so keys in any other order would take time that grows with the square of their number.
type application struct {
	tx       *bbolt.Tx
	log      string
	isReseed bool
	waiting  map[place][]write
}

func applySpan(tx *bbolt.Tx, log string, s span.Span) error {
	a := &application{tx: tx, log: log, isReseed: connector.IsReseed(s), waiting: map[place][]write{}}
	for e := range s.Entries() {
		var previous span.Mutation
		for m := range e.Mutations() {
			if err := a.apply(e, previous, m); err != nil {
				return err
			}
			previous = m
		}
	}
	return a.flushAll()
}

func (a *application) apply(e span.Entry, previous, m span.Mutation) error {
	p, key := place{m.Table(), m.Copy() != span.NoCopy}, kv.Key(a.log, e, m)
	switch {
	case m.Op() == span.OpAlter:
		return cmp.Or(a.flushTable(m.Table()), a.alter(e, m))
	case m.Op() == span.OpTruncate:
		// Flushed first, so that whether an add is rejected does not depend on the grouping.
		if err := a.flush(p); err != nil {
			return err
		}
		return a.truncate(p, m.SchemaID() != 0)
	case m.Op() > span.OpTruncate:
		return shard.Reject(fmt.Errorf("this shard does not know %v", m.Op()))
	case key == nil:
		return shard.Reject(fmt.Errorf("the %v in table %q has no key, which a key-value store needs", m.Op(), p.table))
	case m.Partial() && previous.Replaced() && previous.Ordinal()+1 == m.Ordinal():
		return a.move(p, previous.Key(), m)
	}
	a.waiting[p] = append(a.waiting[p], write{key, m.Value(), m.Delta(), len(a.waiting[p]), m.Op(), m.Partial()})
	return nil
}

// move applies a partial put to the row of another key, whose delete is the last write that waits.
func (a *application) move(p place, from []byte, m span.Mutation) error {
	writes := a.waiting[p]
	a.waiting[p] = writes[:len(writes)-1]
	if err := a.flush(p); err != nil {
		return err
	}
	bucket, err := a.bucket(p)
	if err != nil {
		return err
	}
	row, err := merge(p, bucket.Get(storedKey(from)), m.Value())
	if row == nil {
		return err
	}
	return errors.Join(bucket.Delete(storedKey(from)), bucket.Put(storedKey(m.Key()), row))
}

// merge returns nil for a row that a copy has not come to yet.
func merge(p place, stored, partial []byte) (row []byte, err error) {
	switch {
	case stored != nil:
		row, err = kv.Merge(stored, partial)
	case !p.inCopy:
		err = errors.New(connector.NoRowToMerge)
	}
	if err != nil {
		return nil, shard.Reject(fmt.Errorf("table %q: %w", p.table, err))
	}
	return row, nil
}

func (a *application) truncate(p place, hasSchema bool) error {
	if copies := a.copies(); p.inCopy && copies != nil && copies.Bucket([]byte(p.table)) != nil {
		return a.beginCopy(p.table)
	}
	// The nodes of a pool share their tables, which have no schema, so a truncate of one is meant for all.
	if hasSchema && !a.isReseed {
		if err := checkSoleWriter(a.tx, p.table, a.log); err != nil {
			return err
		}
	}
	return a.dropTable(p.table)
}

func (a *application) dropTable(table string) error {
	return errors.Join(deleteBucket(a.tx.Bucket(tablesBucket), []byte(table)), forgetWriters(a.tx, table))
}

// deleteBucket takes a parent that may be nil, and a name that may not be there.
func deleteBucket(parent *bbolt.Bucket, name []byte) error {
	if parent == nil || parent.Bucket(name) == nil {
		return nil
	}
	return parent.DeleteBucket(name)
}

// bucket returns the one to write. A copy whose beginning was skipped has none, and goes to the table itself.
func (a *application) bucket(p place) (*bbolt.Bucket, error) {
	if copies := a.copies(); p.inCopy && copies != nil && copies.Bucket([]byte(p.table)) != nil {
		return copies.Bucket([]byte(p.table)), nil
	}
	bucket, err := a.tx.Bucket(tablesBucket).CreateBucketIfNotExists([]byte(p.table))
	return bucket, errors.Join(err, recordWriter(a.tx, p.table, a.log))
}

func (a *application) flushTable(table string) error {
	return cmp.Or(a.flush(place{table, false}), a.flush(place{table, true}))
}

func (a *application) flushAll() error {
	for _, p := range slices.SortedFunc(maps.Keys(a.waiting), func(p, q place) int { return strings.Compare(p.table, q.table) }) {
		if err := a.flushTable(p.table); err != nil {
			return err
		}
	}
	return nil
}

func (a *application) flush(p place) error {
	writes := a.waiting[p]
	delete(a.waiting, p)
	if len(writes) == 0 {
		return nil
	}
	bucket, err := a.bucket(p)
	if err != nil {
		return err
	}
	slices.SortFunc(writes, func(a, b write) int { return cmp.Or(bytes.Compare(a.key, b.key), a.order-b.order) })
	key := []byte(keyPrefix)
	for _, w := range writes {
		key = append(key[:len(keyPrefix)], w.key...) // bbolt copies keys
		switch {
		case w.op == span.OpDelete:
			err = bucket.Delete(key)
		case w.op == span.OpAdd:
			sum, cause := kv.Add(bucket.Get(key), w.delta)
			if cause != nil {
				return shard.Reject(fmt.Errorf("cannot add %d to key %.80q of table %q: %w", w.delta, w.key, p.table, cause))
			}
			err = bucket.Put(key, sum)
		case w.partial:
			row, cause := merge(p, bucket.Get(key), w.value)
			if cause != nil {
				return cause
			}
			if row != nil {
				err = bucket.Put(key, row)
			}
		case w.value == nil:
			err = bucket.Put(key, []byte{}) // until the commit, bbolt would show nil as a missing key
		default:
			err = bucket.Put(key, w.value)
		}
		if err != nil {
			return fmt.Errorf("table %q: %w", p.table, err)
		}
	}
	return nil
}
