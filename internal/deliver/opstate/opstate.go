// Package opstate keeps what operators have decided and done: which targets are paused or hold
// nothing, and the audit records. docs/log-format.md lays out its file.
package opstate

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/logplayer/logplayer/internal/storage/archive"
	"github.com/logplayer/logplayer/internal/storage/boltfile"
	"github.com/logplayer/logplayer/internal/storage/disk"
)

// FileName is the state's file within the data folder.
const FileName = archive.StateName

var (
	flagsBucket   = []byte("standing")
	auditBucket   = []byte("audit")
	skippedBucket = []byte("skipped")

	layout = boltfile.Layout{Format: "1", Buckets: [][]byte{flagsBucket, auditBucket, skippedBucket}}
)

// Flags are what operators have decided for one target, over what the config says.
type Flags uint8

// The flags.
const (
	Paused Flags = 1 << iota
	// Forgotten means that the target has no hold.
	Forgotten
	// Seeding means that it is to be rebuilt from its source.
	Seeding
	// CutOver means that it has taken its source's place, and so is paused and forgotten.
	CutOver
)

// A State has no file until an operator first acts, so a player of a remote log needs no folder.
type State struct {
	dir string

	mu    sync.Mutex
	db    *bbolt.DB // nil while there is no file
	flags map[string]Flags
	moves map[string][]move
}

// Open reads the state in a data folder, if there is any.
func Open(dir string) (*State, error) {
	s := &State{dir: dir, flags: map[string]Flags{}, moves: map[string][]move{}}
	if _, err := os.Stat(filepath.Join(dir, FileName)); errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	return s, s.open()
}

func (s *State) open() error {
	if err := disk.Make(s.dir); err != nil {
		return err
	}
	path := filepath.Join(s.dir, FileName)
	db, err := layout.Open(path, bbolt.Options{Timeout: 100 * time.Millisecond})
	if err != nil {
		return fmt.Errorf("cannot open the operator state %s: %w", path, err)
	}
	if err := db.View(s.load); err != nil {
		return errors.Join(fmt.Errorf("cannot read the operator state %s: %w", path, err), db.Close())
	}
	s.db = db
	return nil
}

func (s *State) load(tx *bbolt.Tx) error {
	err := tx.Bucket(flagsBucket).ForEach(func(name, stored []byte) error {
		if len(stored) != 1 {
			return fmt.Errorf("the flags of %q are malformed", name)
		}
		s.flags[string(name)] = Flags(stored[0])
		return nil
	})
	return errors.Join(err, s.loadMoves(tx))
}

// update needs mu.
func (s *State) update(change func(*bbolt.Tx) error) error {
	if s.db == nil {
		if err := s.open(); err != nil {
			return err
		}
	}
	if err := s.db.Update(change); err != nil {
		return fmt.Errorf("cannot write the operator state %s: %w", s.db.Path(), err)
	}
	return nil
}

// view does nothing if there is no file.
func (s *State) view(read func(*bbolt.Tx) error) error {
	s.mu.Lock()
	db := s.db
	s.mu.Unlock()
	if db == nil {
		return nil
	}
	return db.View(read)
}

// Flags returns the flags of a name.
func (s *State) Flags(name string) Flags {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.flags[name]
}

// Copy hands one consistent copy of the file to a function, unless there is no file.
func (s *State) Copy(to func(size int64, content io.WriterTo) error) error {
	return s.view(func(tx *bbolt.Tx) error { return to(tx.Size(), tx) })
}

// Close closes the file.
func (s *State) Close() error {
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}
