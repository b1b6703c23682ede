package system

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Unsynced returns a log file with pages that are not on disk, or "" if there is none. Where
// cachestat(2) cannot tell, as before Linux 6.5, it returns errors.ErrUnsupported.
func (s *Session) Unsynced() (string, error) {
	// Some file systems show no dirty page at all, and there every system would pass.
	control, err := os.CreateTemp(s.Dir, "control-")
	if err != nil {
		return "", err
	}
	defer control.Close()
	if _, err := control.WriteString("unsynced"); err != nil {
		return "", err
	}
	if dirty, err := isDirty(control.Name()); !dirty {
		return "", cmp.Or(err, errors.ErrUnsupported)
	}
	for _, pattern := range s.LogFiles {
		paths, err := filepath.Glob(pattern)
		if err != nil || len(paths) == 0 {
			return "", errors.Join(fmt.Errorf("no log file matches %s", pattern), err)
		}
		for _, path := range paths {
			if dirty, err := isDirty(path); dirty || err != nil {
				return path, err
			}
		}
	}
	return "", nil
}

func isDirty(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	var pages unix.Cachestat_t
	err = unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{}, &pages, 0)
	if errors.Is(err, unix.EPERM) {
		err = errors.ErrUnsupported
	}
	return pages.Dirty > 0, os.NewSyscallError("cachestat", err)
}
