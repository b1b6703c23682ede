// Package boltfile opens bbolt files that record their format's version, so that a release upgrades older files
// and refuses newer ones.
package boltfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/storage/disk"
)

var metaBucket, formatKey = []byte("meta"), []byte("format")

// A Layout is the version of a format, and the buckets that it has beside "meta".
type Layout struct {
	Format  string
	Buckets [][]byte
	// Upgrades maps each earlier format to a function that converts a file to this format.
	Upgrades map[string]func(*bbolt.Tx) error
}

// Open opens or creates a file that only its owner can read. Everything in the returned database is durable.
func (l Layout) Open(path string, opts bbolt.Options) (*bbolt.DB, error) {
	db, err := open(path, opts)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("it is %w", disk.ErrLocked)
	} else if err != nil {
		return nil, err
	}
	// Committing also makes durable whatever a killed process wrote and did not sync.
	if err := errors.Join(db.Update(l.Prepare), disk.SyncDir(filepath.Dir(path))); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func open(path string, opts bbolt.Options) (*bbolt.DB, error) {
	if err := checkSize(path, opts); err != nil {
		return nil, err
	}
	db, err := bbolt.Open(path, 0o600, &opts)
	if errors.Is(err, syscall.ENOMEM) { // the process's address space is limited
		opts.InitialMmapSize = 0
		return bbolt.Open(path, 0o600, &opts)
	}
	return db, err
}

// checkSize refuses a file that is cut short, on which bbolt would die of SIGBUS.
func checkSize(path string, opts bbolt.Options) error {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return nil // bbolt makes the file, or says why it cannot
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: opts.Timeout})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return problem.Errorf("it is cut short: it has %d of at least %d bytes", info.Size(), tx.Size()).
				Fix("Restore it from a backup, or start without it")
		}
		return nil
	})
}

// Prepare creates the buckets of a new file, upgrades a file of an earlier format, and refuses any other format.
func (l Layout) Prepare(tx *bbolt.Tx) error {
	if meta := tx.Bucket(metaBucket); meta != nil {
		found := meta.Get(formatKey)
		if upgrade := l.Upgrades[string(found)]; upgrade != nil {
			if err := errors.Join(upgrade(tx), meta.Put(formatKey, []byte(l.Format))); err != nil {
				return err
			}
		} else if string(found) != l.Format {
			return problem.Errorf("it has format %q, and this release reads format %s", found, l.Format).
				Fix("Use the release that wrote it")
		}
		for _, name := range l.Buckets {
			if tx.Bucket(name) == nil {
				return fmt.Errorf("it is another kind of file: it has no bucket %q", name)
			}
		}
		return nil
	}
	for _, name := range append([][]byte{metaBucket}, l.Buckets...) {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(formatKey, []byte(l.Format))
}
