// Package disk is the small interface through which the log uses the file system, so that tests can replace it
// with one that fails or loses power.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A Folder is a directory that one process has locked. A power cut may undo the creation, renaming or removal of a
// file until Sync has returned.
type Folder interface {
	// Path returns the name as people should see it.
	Path(name string) string
	// List returns the size of each file.
	List() (map[string]int64, error)
	// Create makes an empty file, in place of any that has the name.
	Create(name string) (File, error)
	Open(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	Sync() error
	Close() error
}

// A File keeps what was written before the last Sync. Of later writes, any sectors may be lost.
type File interface {
	io.ReaderAt
	io.WriterAt
	// WriteUncachedAt is WriteAt without the cost of the page cache, provided that b and the offset are at the same place
	// within a page. It must not run beside another call.
	WriteUncachedAt(b []byte, offset int64) error
	Truncate(size int64) error
	Sync() error
	Close() error
}

// ErrLocked means that another process holds the folder.
var ErrLocked = errors.New("in use by another process")

// Lock opens an existing directory and keeps other processes from doing so until Close.
func Lock(path string) (Folder, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, errors.Join(fmt.Errorf("the folder %s is locked: %w", path, err), dir.Close())
	}
	return folder{dir}, nil
}

// Make creates a private directory and any missing parents, and syncs them so that they survive a power cut.
func Make(path string) error { return makeAll(path, 0o700) }

// MakeShared is Make for a directory that other users may read. The umask decides who they are.
func MakeShared(path string) error { return makeAll(path, 0o777) }

func makeAll(path string, mode fs.FileMode) error {
	path = filepath.Clean(path)
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		return fmt.Errorf("%s is a file, not a folder", path)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	parent := filepath.Dir(path)
	if err := makeAll(parent, mode); err != nil {
		return err
	}
	if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

type folder struct{ dir *os.File }

func (f folder) Path(name string) string { return filepath.Join(f.dir.Name(), name) }

func (f folder) List() (map[string]int64, error) {
	entries, err := os.ReadDir(f.dir.Name())
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(entries))
	for _, entry := range entries {
		info, err := os.Stat(f.Path(entry.Name()))
		if err != nil {
			return nil, err
		}
		sizes[entry.Name()] = info.Size()
	}
	return sizes, nil
}

func (f folder) Create(name string) (File, error) { return f.open(name, os.O_CREATE|os.O_TRUNC) }
func (f folder) Open(name string) (File, error)   { return f.open(name, 0) }
func (f folder) Rename(from, to string) error     { return os.Rename(f.Path(from), f.Path(to)) }
func (f folder) Remove(name string) error         { return os.Remove(f.Path(name)) }
func (f folder) Sync() error                      { return f.dir.Sync() }

// Close unlocks first, since a child process shares the lock from its fork until its exec.
func (f folder) Close() error {
	return errors.Join(unix.Flock(int(f.dir.Fd()), unix.LOCK_UN), f.dir.Close())
}

func (f folder) open(name string, flags int) (File, error) {
	opened, err := os.OpenFile(f.Path(name), os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return file{opened}, nil
}

type file struct{ *os.File }

// WriteAtomic writes a whole file atomically and durably. If it fails before the rename, the old file is unchanged.
func WriteAtomic(folder Folder, name string, content []byte) error {
	draft := name + DraftSuffix
	f, err := folder.Create(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(Write(f, content, 0), f.Close()); err != nil {
		return err
	}
	if err := folder.Rename(draft, name); err != nil {
		return err
	}
	return folder.Sync()
}

// DraftSuffix ends the name of a file that Place has not finished.
const DraftSuffix = ".draft"

// Write writes and syncs.
func Write(f File, b []byte, offset int64) error {
	if _, err := f.WriteAt(b, offset); err != nil {
		return err
	}
	return f.Sync()
}

// An Env holds everything that the log takes from outside, so that a simulation can replay from a seed. An empty
// field means the real implementation.
type Env struct {
	Folder Folder
	Now    func() time.Time
	Random func() uint64
}

// WithDefaults fills in the real clock and random numbers.
func (e Env) WithDefaults() Env {
	if e.Now == nil {
		e.Now = time.Now
	}
	if e.Random == nil {
		e.Random = rand.Uint64
	}
	return e
}
