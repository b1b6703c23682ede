// Package bolt is the reference shard: a key-value store on bbolt. docs/log-format.md lays out
// its file.
package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/logplayer/logplayer/internal/storage/boltfile"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

const (
	fileName = "shard.db"

	// Growing the memory map waits for every reader, so a slow dump would stop deliveries. Mapping
	// this much from the start costs only address space.
	mapBytes = min(1<<38, math.MaxInt/4)
)

var (
	positionsBucket = []byte("positions")
	tablesBucket    = []byte("tables")
	writersBucket   = []byte("writers")
	// copiesBucket is made when it is first needed. It has a bucket for each log, with the tables that are being copied.
	copiesBucket = []byte("copies")

	layout = boltfile.Layout{
		Format: "2", Buckets: [][]byte{positionsBucket, tablesBucket, writersBucket},
		Upgrades: map[string]func(*bbolt.Tx) error{"1": addWriters},
	}
)

// keyPrefix starts each stored key, because bbolt takes no empty one.
const keyPrefix = "k"

func storedKey(key []byte) []byte { return append([]byte(keyPrefix), key...) }

// A Store is a shard.Store, a shard.Snapshotter, a shard.Getter and a shard.Emptier.
type Store struct {
	folder disk.Folder
	db     *bbolt.DB

	// bbolt shows a commit to readers before its last sync, so Position waits for Apply.
	mu sync.Mutex
	// failure is the error of the last commit, whose changes may be visible in the file without being on disk.
	failure error
}

// Open opens the store in a folder, or makes it.
func Open(dir string) (*Store, error) {
	if err := disk.Make(dir); err != nil {
		return nil, err
	}
	folder, err := disk.Lock(dir)
	if err != nil {
		return nil, err
	}
	db, err := layout.Open(folder.Path(fileName), bbolt.Options{InitialMmapSize: mapBytes, FreelistType: bbolt.FreelistMapType})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open %s: %w", folder.Path(fileName), err), folder.Close())
	}
	return &Store{folder: folder, db: db}, nil
}

// Close closes the store and unlocks its folder.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.folder.Close()) }

// Position implements shard.Store.
func (s *Store) Position(_ context.Context, log string) (pos span.Position, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		// Whichever state readers now see, a commit on top of it makes that one durable.
		s.failure = s.db.Update(layout.Prepare)
		if s.failure != nil {
			return span.Position{}, s.failure
		}
	}
	err = s.db.View(func(tx *bbolt.Tx) error {
		pos, err = span.ParsePosition(tx.Bucket(positionsBucket).Get([]byte(log)))
		return err
	})
	return pos, err
}

// Apply implements shard.Store.
func (s *Store) Apply(_ context.Context, log string, sp span.Span) error {
	return s.commit(log, sp, func(tx *bbolt.Tx) error { return applySpan(tx, log, sp) })
}

// Abilities implements shard.Able.
func (*Store) Abilities() span.Abilities { return span.Abilities{Merges: true, Migrates: true} }

// Empty implements shard.Emptier.
func (s *Store) Empty(_ context.Context, log string, move span.Span) error {
	return s.commit(log, move, func(tx *bbolt.Tx) error {
		if err := deleteBucket(tx.Cursor().Bucket(), copiesBucket); err != nil {
			return err
		}
		for _, name := range layout.Buckets {
			if err := tx.DeleteBucket(name); err != nil {
				return err
			}
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return nil
	})
}

// commit applies a span's effects and its new position in one transaction, if the stored position is where the span
// begins.
func (s *Store) commit(log string, sp span.Span, effects func(*bbolt.Tx) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	committing := false
	err := s.db.Update(func(tx *bbolt.Tx) error {
		pos, err := span.ParsePosition(tx.Bucket(positionsBucket).Get([]byte(log)))
		if err != nil {
			return err
		}
		if pos != sp.From() {
			return shard.ErrMoved
		}
		if err := effects(tx); err != nil {
			return err
		}
		committing = true
		return tx.Bucket(positionsBucket).Put([]byte(log), sp.To().Bytes())
	})
	if committing {
		s.failure = err
	}
	return err
}

// Get implements shard.Getter.
func (s *Store) Get(_ context.Context, table string, key []byte) (value []byte, found bool, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket(tablesBucket).Bucket([]byte(table)); bucket != nil {
			value = bytes.Clone(bucket.Get(storedKey(key)))
		}
		return nil
	})
	return value, value != nil, err
}

// Snapshot implements shard.Snapshotter. Records come in order of table and key.
func (s *Store) Snapshot(_ context.Context, begin func(map[string]span.Position) error, record func(table string, key, value []byte) error) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		positions := map[string]span.Position{}
		err := tx.Bucket(positionsBucket).ForEach(func(log, stored []byte) (err error) {
			positions[string(log)], err = span.ParsePosition(stored)
			return err
		})
		if err != nil {
			return err
		}
		if err := begin(positions); err != nil {
			return err
		}
		tables := tx.Bucket(tablesBucket)
		return tables.ForEachBucket(func(name []byte) error {
			table := string(name)
			return tables.Bucket(name).ForEach(func(key, value []byte) error {
				return record(table, key[len(keyPrefix):], value)
			})
		})
	})
}
