package disk

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// WriteUncachedAt sends only whole pages past the cache. The two at the ends, which neighbouring writes share, go through
// it. So no page is ever changed in both ways.
func (f file) WriteUncachedAt(b []byte, offset int64) error {
	first := min(int(-offset&(Page-1)), len(b))
	last := first + (len(b)-first)&^(Page-1)
	if _, err := f.WriteAt(b[:first], offset); err != nil {
		return err
	}
	err := f.writeDirectAt(b[first:last], offset+int64(first))
	if errors.Is(err, unix.EINVAL) { // the file system has no direct I/O, or larger blocks
		last = first
	} else if err != nil {
		return err
	}
	_, err = f.WriteAt(b[last:], offset+int64(last))
	return err
}

func (f file) writeDirectAt(b []byte, offset int64) error {
	if err := f.setFlags(unix.O_DIRECT); err != nil {
		return err
	}
	_, err := f.WriteAt(b, offset)
	return errors.Join(err, f.setFlags(0))
}

func (f file) setFlags(flags int) error {
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, flags); err != nil {
		return &fs.PathError{Op: "fcntl", Path: f.Name(), Err: err}
	}
	return nil
}
