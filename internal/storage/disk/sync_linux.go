package disk

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// Sync leaves out the file's times, which saves a journal commit when its size has not changed.
func (f file) Sync() error {
	if err := unix.Fdatasync(int(f.Fd())); err != nil {
		return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
	}
	return nil
}
