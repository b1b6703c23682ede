package exam

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/internal/base/words"
)

// Folder checks a private folder for data, and reports whether it can be used.
func Folder(s Report, dir string) bool {
	nearest, err := Writable(dir)
	if err != nil {
		s.Fault(err.Error(), "Choose another folder, or make this one and give it to the daemon's user")
		return false
	}
	info, err := os.Stat(dir)
	if err != nil {
		s.OK("%s does not exist yet, and can be made in %s", dir, nearest)
		return true
	}
	if mode := info.Mode().Perm(); mode&0o007 != 0 {
		s.Warn(fmt.Sprintf("%s is open to other users (mode %o)", dir, mode), "chmod 700 "+words.Arg(dir))
	} else {
		s.OK("%s can be written, and is closed to other users", dir)
	}
	checkOwner(s, dir, int(info.Sys().(*syscall.Stat_t).Uid), os.Geteuid())
	return true
}

// checkOwner passes a folder of root's that another user can write, as a mounted volume often is.
func checkOwner(s Report, dir string, owner, user int) {
	if owner != user && owner != 0 {
		s.Warn(fmt.Sprintf("%s belongs to user %d, and these checks ran as user %d", dir, owner, user),
			fmt.Sprintf("Run doctor, and the daemon, as that user: sudo -u '#%d' logplayer doctor …", owner))
	}
}

// Writable returns the folder, or else the nearest above it that exists, if files can be made there.
func Writable(dir string) (string, error) {
	info, err := os.Stat(dir)
	absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	if _, link := os.Readlink(dir); absent && link == nil {
		return "", fmt.Errorf("%s is a link to nothing", dir)
	}
	switch {
	case absent && filepath.Dir(dir) != dir:
		return Writable(filepath.Dir(dir))
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", fmt.Errorf("%s is a file, not a folder", dir)
	}
	file, err := ScratchFile(dir)
	if err != nil {
		return "", fmt.Errorf("%s cannot be written: %w", dir, errors.Unwrap(err))
	}
	return dir, file.Close()
}

// ScratchFile makes a file with no name, so that nothing is left of it whatever happens.
func ScratchFile(dir string) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err == nil {
		return file, nil
	}
	file, err = os.CreateTemp(dir, "doctor-")
	if err != nil { // not every file system has such files
		return nil, err
	}
	return file, os.Remove(file.Name())
}
