package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/opstate"
	"github.com/logplayer/logplayer/internal/report"
	"github.com/logplayer/logplayer/internal/segment"
	"github.com/logplayer/logplayer/internal/words"
)

const (
	// leastRoom is one segment.
	leastRoom = 64 << 20
	// slowSync is longer than a spinning disk takes.
	slowSync = 20 * time.Millisecond
)

func (e *exam) checkData(s subject) {
	if !e.Log.Embedded() {
		if _, err := writable(e.Data); err != nil {
			s.warn(err.Error()+", so pausing or moving a target would fail", "Set `data` to a folder that this user can write")
			return
		}
	}
	if !checkFolder(s, e.Data) {
		return
	}
	state := filepath.Join(e.Data, opstate.FileName)
	if err := unix.Access(state, unix.R_OK|unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.fault(fmt.Sprintf("%s cannot be opened: %v", state, err), ownRemedy(e.Data))
	}
	if !e.Log.Embedded() {
		return
	}
	v, err := measure(e.logDir())
	if err != nil {
		s.failed(err, "Fix the disk or the folder, or choose another `data`")
		return
	}
	v.judge(s, uint64(cmp.Or(e.Log.MaxBytes, limit.DefaultLog)))
}

// checkFolder tells whether a folder can be used.
func checkFolder(s subject, dir string) bool {
	nearest, err := writable(dir)
	if err != nil {
		s.fault(err.Error(), "Choose another folder, or make this one and give it to the daemon's user")
		return false
	}
	info, err := os.Stat(dir)
	if err != nil {
		s.ok("%s does not exist yet, and can be made in %s", dir, nearest)
		return true
	}
	if mode := info.Mode().Perm(); mode&0o007 != 0 {
		s.warn(fmt.Sprintf("%s is open to other users (mode %o)", dir, mode), "chmod 700 "+words.Arg(dir))
	} else {
		s.ok("%s can be written, and is closed to other users", dir)
	}
	checkOwner(s, dir, int(info.Sys().(*syscall.Stat_t).Uid), os.Geteuid())
	return true
}

// checkOwner passes a folder of root's that another user can write, as a mounted volume often is.
func checkOwner(s subject, dir string, owner, user int) {
	if owner != user && owner != 0 {
		s.warn(fmt.Sprintf("%s belongs to user %d, and these checks ran as user %d", dir, owner, user),
			fmt.Sprintf("Run doctor, and the daemon, as that user: sudo -u '#%d' logplayer doctor …", owner))
	}
}

func ownRemedy(dir string) string {
	return "Run doctor as the daemon's user. If this is that user: sudo chown -R " + fmt.Sprint(os.Geteuid()) + " " + words.Arg(dir)
}

// writable returns the folder, or else the nearest above it that exists, if files can be made there.
func writable(dir string) (string, error) {
	info, err := os.Stat(dir)
	absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	if _, link := os.Readlink(dir); absent && link == nil {
		return "", fmt.Errorf("%s is a link to nothing", dir)
	}
	switch {
	case absent && filepath.Dir(dir) != dir:
		return writable(filepath.Dir(dir))
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", fmt.Errorf("%s is a file, not a folder", dir)
	}
	file, err := scratchFile(dir)
	if err != nil {
		return "", fmt.Errorf("%s cannot be written: %w", dir, errors.Unwrap(err))
	}
	return dir, file.Close()
}

// scratchFile makes a file with no name, so that nothing is left of it whatever happens.
func scratchFile(dir string) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err == nil {
		return file, nil
	}
	if file, err = os.CreateTemp(dir, "doctor-"); err != nil { // not every file system has such files
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// A volume is the file system that has the log, or would have it.
type volume struct {
	kind       uint32 // as statfs tells it
	free, used uint64 // used counts only the log
	sync       time.Duration
}

var (
	inMemory  = map[uint32]string{unix.TMPFS_MAGIC: "tmpfs", unix.RAMFS_MAGIC: "ramfs"}
	networked = map[uint32]string{
		unix.NFS_SUPER_MAGIC: "NFS", unix.CIFS_SUPER_MAGIC: "CIFS", unix.SMB2_SUPER_MAGIC: "SMB", unix.CEPH_SUPER_MAGIC: "CephFS",
		unix.V9FS_MAGIC: "9p", unix.AFS_SUPER_MAGIC: "AFS", unix.FUSE_SUPER_MAGIC: "FUSE",
	}
)

func measure(logDir string) (v volume, err error) {
	dir, err := writable(logDir)
	if err != nil {
		return v, err
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return v, fmt.Errorf("cannot measure %s: %w", dir, err)
	}
	v.kind, v.free = uint32(stat.Type), stat.Bavail*uint64(stat.Bsize)
	entries, _ := os.ReadDir(logDir) // there may be no log yet
	for _, entry := range entries {
		_, isSegment := segment.ParseName(entry.Name())
		if info, err := entry.Info(); err == nil && isSegment {
			v.used += uint64(info.Size())
		}
	}
	if v.sync, err = timeSync(dir); err != nil {
		return v, fmt.Errorf("cannot write and sync a file in %s: %w", dir, errors.Unwrap(err))
	}
	return v, nil
}

// timeSync returns the median time of a small write and its sync, as the log makes them.
func timeSync(dir string) (time.Duration, error) {
	file, err := scratchFile(dir)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var times []time.Duration
	for began := time.Now(); len(times) < 21 && time.Since(began) < time.Second; {
		start := time.Now()
		if _, err := file.WriteAt([]byte(start.String()), 0); err != nil {
			return 0, err
		}
		if err := unix.Fdatasync(int(file.Fd())); err != nil {
			return 0, os.NewSyscallError("fdatasync", err)
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

func (v volume) judge(s subject, maxBytes uint64) {
	growth := maxBytes - min(v.used, maxBytes)
	room := fmt.Sprintf("%s is free, and the log may grow by %s", report.Bytes(v.free), report.Bytes(growth))
	switch {
	case v.free >= growth:
		s.ok("%s", room)
	case v.free < leastRoom:
		s.fault(room, "Free some space, or move `data` to a larger disk")
	default:
		s.warn(room, fmt.Sprintf("A full disk stops appends until a restart. Free some space, or set log.max_bytes under %s", report.Bytes(v.free+v.used)))
	}
	if name, ok := inMemory[v.kind]; ok {
		s.warn("it is on "+name+", so a reboot loses the log", "Move `data` to a disk")
	} else if name, ok := networked[v.kind]; ok {
		s.warn("it is on "+name+", where the log cannot count on syncs and locks", "Move `data` to a local disk or a block volume")
	}
	if took := "a sync takes " + v.sync.Round(time.Microsecond).String(); v.sync > slowSync {
		s.warn(took+", and every append waits for one", "Move `data` to a faster disk, or to one that is less busy")
	} else {
		s.ok("%s", took)
	}
}
