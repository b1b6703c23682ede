package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"go.etcd.io/bbolt"

	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// Both buckets are in one file, so that one transaction covers them.
var (
	positions = []byte("positions") // log name to position
	counts    = []byte("counts")    // countKey to a decimal number
)

func countKey(table string, key []byte) []byte {
	return fmt.Appendf(nil, "%d:%s:%s", len(table), table, key)
}

// A counter is a shard.Store and a shard.Getter.
type counter struct{ db *bbolt.DB }

func openCounter(dir string) (*counter, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	db, err := bbolt.Open(filepath.Join(dir, "counts.db"), 0o600, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return nil, fmt.Errorf("cannot open the counts in %s: %w. Is another process using them?", dir, err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, err1 := tx.CreateBucketIfNotExists(positions)
		_, err2 := tx.CreateBucketIfNotExists(counts)
		return errors.Join(err1, err2)
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &counter{db}, nil
}

// Position tells the player where to resume.
func (c *counter) Position(_ context.Context, log string) (span.Position, error) {
	// A read-only transaction could see a commit whose last sync is still under way.
	tx, err := c.db.Begin(true)
	if err != nil {
		return span.Position{}, err
	}
	pos, err := span.ParsePosition(tx.Bucket(positions).Get([]byte(log)))
	return pos, errors.Join(err, tx.Rollback())
}

// Apply takes the three steps of every store, in one transaction. An error undoes them all.
func (c *counter) Apply(_ context.Context, log string, s span.Span) error {
	return c.db.Update(func(tx *bbolt.Tx) error {
		// 1. Compare.
		pos, err := span.ParsePosition(tx.Bucket(positions).Get([]byte(log)))
		if err != nil {
			return err
		}
		if pos != s.From() {
			return shard.ErrMoved
		}
		// 2. Apply the entries.
		for entry := range s.Entries() {
			for m := range entry.Mutations() {
				if err := count(tx.Bucket(counts), m); err != nil {
					return err
				}
			}
		}
		// 3. Store the new position.
		return tx.Bucket(positions).Put([]byte(log), s.To().Bytes())
	})
}

// count is the part to replace with your own.
func count(bucket *bbolt.Bucket, m span.Mutation) error {
	if m.Key() == nil {
		// Trying again would not help, so halt this target and tell the operator why.
		return shard.Reject(fmt.Errorf("the %v in table %q has no key to count", m.Op(), m.Table()))
	}
	key := countKey(m.Table(), m.Key())
	n, _ := strconv.Atoi(string(bucket.Get(key))) // a missing count is 0
	return bucket.Put(key, []byte(strconv.Itoa(n+1)))
}

// Get is optional. It lets `logplayer get` read a count.
func (c *counter) Get(_ context.Context, table string, key []byte) (value []byte, found bool, err error) {
	err = c.db.View(func(tx *bbolt.Tx) error {
		value = bytes.Clone(tx.Bucket(counts).Get(countKey(table, key)))
		return nil
	})
	return value, value != nil, err
}
