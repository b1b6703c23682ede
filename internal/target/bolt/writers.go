package bolt

import (
	"bytes"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/shard"
)

// The bucket of writers says which logs have written each table since it was last emptied, so that one
// log's copy of a table does not remove another's rows.

// writersPrefix returns the prefix of a table's keys in that bucket, each of which ends in a log's name.
func writersPrefix(table string) []byte { return append([]byte{byte(len(table))}, table...) }

func recordWriter(tx *bbolt.Tx, table, log string) error {
	writers, key := tx.Bucket(writersBucket), append(writersPrefix(table), log...)
	if writers.Get(key) != nil {
		return nil // avoids writing a page
	}
	return writers.Put(key, []byte{})
}

// checkSoleWriter rejects a truncate of a table that has another log's rows.
func checkSoleWriter(tx *bbolt.Tx, table, log string) error {
	var others []string
	for _, writer := range writers(tx, table) {
		if writer != log {
			others = append(others, writer)
		}
	}
	rows := tx.Bucket(tablesBucket).Bucket([]byte(table))
	if others == nil || rows == nil {
		return nil
	}
	if first, _ := rows.Cursor().First(); first == nil {
		return nil
	}
	return shard.Reject(fmt.Errorf("table %q: %w", table, connector.ForeignRows{Logs: others}))
}

func writers(tx *bbolt.Tx, table string) (logs []string) {
	prefix, cursor := writersPrefix(table), tx.Bucket(writersBucket).Cursor()
	for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		logs = append(logs, string(key[len(prefix):]))
	}
	return logs
}

func forgetWriters(tx *bbolt.Tx, table string) error {
	for _, log := range writers(tx, table) {
		if err := tx.Bucket(writersBucket).Delete(append(writersPrefix(table), log...)); err != nil {
			return err
		}
	}
	return nil
}

// addWriters upgrades a file of format 1, and gives its tables to the log that feeds it. If there are
// several, each table is left to the first that writes it.
func addWriters(tx *bbolt.Tx) error {
	positions, tables := tx.Bucket(positionsBucket), tx.Bucket(tablesBucket)
	if positions == nil || tables == nil {
		return nil // it is another kind of file, which the layout refuses
	}
	if _, err := tx.CreateBucket(writersBucket); err != nil || positions.Stats().KeyN != 1 {
		return err
	}
	log, _ := positions.Cursor().First()
	return tables.ForEachBucket(func(table []byte) error { return recordWriter(tx, string(table), string(log)) })
}
