package bolt

import (
	"cmp"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/logplayer/logplayer/internal/row/kv"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// copies returns the bucket of the log's copies, or nil.
func (a *application) copies() *bbolt.Bucket {
	if all := a.tx.Bucket(copiesBucket); all != nil {
		return all.Bucket([]byte(a.log))
	}
	return nil
}

func (a *application) alter(e span.Entry, m span.Mutation) error {
	alteration, err := m.Alteration()
	if err != nil {
		return shard.Reject(err)
	}
	table := m.Table()
	switch alteration.Kind {
	case span.BeginCopy:
		return cmp.Or(checkSoleWriter(a.tx, table, a.log), a.beginCopy(table))
	case span.EndCopy:
		return a.endCopy(table)
	case span.ChangeTable:
		after, known := e.Schema(m)
		if !known {
			return fmt.Errorf("entry %d came without the schema of table %q", e.Index(), table)
		}
		return cmp.Or(a.flushTable(alteration.Before.Table()), a.changeTable(alteration, after))
	case span.DropTable:
		if checkSoleWriter(a.tx, table, a.log) == nil { // one that has another log's rows stays
			err = a.dropTable(table)
		}
	}
	return errors.Join(err, deleteBucket(a.copies(), []byte(table)))
}

func (a *application) beginCopy(table string) error {
	copies, err := a.tx.CreateBucketIfNotExists(copiesBucket)
	if err == nil {
		copies, err = copies.CreateBucketIfNotExists([]byte(a.log))
	}
	if err == nil {
		err = deleteBucket(copies, []byte(table))
	}
	if err == nil {
		_, err = copies.CreateBucket([]byte(table))
	}
	return err
}

func (a *application) endCopy(table string) error {
	copies := a.copies()
	if copies == nil || copies.Bucket([]byte(table)) == nil { // its beginning was skipped
		return nil
	}
	return a.replaceRows(table, copies, table, nil)
}

func (a *application) changeTable(alteration span.Alteration, after span.Schema) error {
	convert, err := kv.Alter(alteration, after)
	if err != nil {
		return shard.Reject(err)
	}
	tables, from := a.tx.Bucket(tablesBucket), alteration.Before.Table()
	switch rows := tables.Bucket([]byte(from)); {
	case rows == nil:
		return nil
	case from != after.Table():
		return cmp.Or(checkSoleWriter(a.tx, from, a.log), a.replaceRows(after.Table(), tables, from, convert), forgetWriters(a.tx, from))
	case convert != nil:
		return copyRows(rows, rows, convert)
	}
	return nil
}

// replaceRows moves the rows of a bucket into a table, in place of its own. bbolt can move a bucket at once, but then
// loses what the same transaction has written to it.
func (a *application) replaceRows(table string, parent *bbolt.Bucket, name string, convert func([]byte) ([]byte, error)) error {
	if err := checkSoleWriter(a.tx, table, a.log); err != nil {
		return err
	}
	if err := a.dropTable(table); err != nil {
		return err
	}
	rows, err := a.bucket(place{table: table})
	if err == nil {
		rows.FillPercent = 0.9 // they come in order
		err = copyRows(parent.Bucket([]byte(name)), rows, convert)
	}
	if err != nil {
		return err
	}
	return parent.DeleteBucket([]byte(name))
}

// copyRows may write to the bucket that it reads. Convert may be nil.
func copyRows(from, to *bbolt.Bucket, convert func([]byte) ([]byte, error)) (err error) {
	cursor := from.Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		if convert != nil {
			value, err = convert(value)
		}
		if err != nil {
			return shard.Reject(fmt.Errorf("the row with the key %.80q cannot be altered: %w", key[len(keyPrefix):], err))
		}
		if err := to.Put(key, value); err != nil {
			return err
		}
		if from == to { // a write may leave a cursor anywhere
			cursor.Seek(key)
		}
	}
	return nil
}
