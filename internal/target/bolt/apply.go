package bolt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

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
}

// applySpan writes each table's keys in sorted order. bbolt splits pages only when it commits, so inserting in any
// other order would take quadratic time.
func applySpan(tx *bbolt.Tx, log string, s span.Span) error {
	waiting := map[string][]write{}
	for e := range s.Entries() {
		for m := range e.Mutations() {
			table, key := m.Table(), kv.Key(log, e, m)
			switch {
			case m.Op() == span.OpTruncate:
				// Flushed first, so that whether an add is rejected does not depend on the grouping.
				if err := flush(tx, log, table, waiting[table]); err != nil {
					return err
				}
				delete(waiting, table)
				// The nodes of a pool share their tables, which have no schema, so a truncate of one is meant for all.
				if m.SchemaID() != 0 && !connector.IsReseed(s) {
					if err := checkSoleWriter(tx, table, log); err != nil {
						return err
					}
				}
				if err := truncate(tx, table); err != nil {
					return err
				}
			case m.Op() > span.OpTruncate:
				return shard.Reject(fmt.Errorf("this shard does not know %v", m.Op()))
			case key == nil:
				return shard.Reject(fmt.Errorf("the %v in table %q has no key, which a key-value store needs", m.Op(), table))
			default:
				writes := waiting[table]
				waiting[table] = append(writes, write{key, m.Value(), m.Delta(), len(writes), m.Op()})
			}
		}
	}
	for _, table := range slices.Sorted(maps.Keys(waiting)) {
		if err := flush(tx, log, table, waiting[table]); err != nil {
			return err
		}
	}
	return nil
}

func truncate(tx *bbolt.Tx, table string) error {
	tables := tx.Bucket(tablesBucket)
	if tables.Bucket([]byte(table)) == nil {
		return nil
	}
	return errors.Join(tables.DeleteBucket([]byte(table)), forgetWriters(tx, table))
}

func flush(tx *bbolt.Tx, log, table string, writes []write) error {
	if len(writes) == 0 {
		return nil
	}
	bucket, err := tx.Bucket(tablesBucket).CreateBucketIfNotExists([]byte(table))
	if err := errors.Join(err, recordWriter(tx, table, log)); err != nil {
		return err
	}
	slices.SortFunc(writes, func(a, b write) int { return cmp.Or(bytes.Compare(a.key, b.key), a.order-b.order) })
	key := []byte(keyPrefix)
	for _, w := range writes {
		key = append(key[:len(keyPrefix)], w.key...) // bbolt copies keys
		switch w.op {
		case span.OpDelete:
			err = bucket.Delete(key)
		case span.OpAdd:
			sum, cause := kv.Add(bucket.Get(key), w.delta)
			if cause != nil {
				return shard.Reject(fmt.Errorf("cannot add %d to key %.80q of table %q: %w", w.delta, w.key, table, cause))
			}
			err = bucket.Put(key, sum)
		default:
			if w.value == nil {
				w.value = []byte{} // until the commit, bbolt would show nil as a missing key
			}
			err = bucket.Put(key, w.value)
		}
		if err != nil {
			return fmt.Errorf("table %q: %w", table, err)
		}
	}
	return nil
}
