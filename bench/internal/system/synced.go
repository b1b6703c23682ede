package system

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Unsynced returns a log file with pages that are not on disk, or "" if there is none. Before
// Linux 6.5, or where cachestat(2) is forbidden, it returns errors.ErrUnsupported.
func (s *Session) Unsynced() (string, error) {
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
