package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/deliver/opstate"
	"github.com/logplayer/logplayer/internal/storage/segment"
)

const (
	// minFreeBytes is the size of one segment.
	minFreeBytes = 64 << 20
	// slowSync is longer than a spinning disk takes.
	slowSync = 20 * time.Millisecond
)

func (e *checker) checkData(s exam.Report) {
	if !e.Log.Embedded() {
		if _, err := exam.Writable(e.Data); err != nil {
			s.Warn(err.Error()+", so pausing or moving a target would fail", "Set `data` to a folder that this user can write")
			return
		}
	}
	if !exam.Folder(s, e.Data) {
		return
	}
	state := filepath.Join(e.Data, opstate.FileName)
	if err := unix.Access(state, unix.R_OK|unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.Fault(fmt.Sprintf("%s cannot be opened: %v", state, err), ownershipRemedy(e.Data))
	}
	if !e.Log.Embedded() {
		return
	}
	v, err := measureVolume(e.LogDir())
	if err != nil {
		s.Failed(err, "Fix the disk or the folder, or choose another `data`")
		return
	}
	v.report(s, uint64(cmp.Or(e.Log.MaxBytes, limit.DefaultLog)))
}

func ownershipRemedy(dir string) string {
	return "Run doctor as the daemon's user. If this is that user: sudo chown -R " + fmt.Sprint(os.Geteuid()) + " " + words.Arg(dir)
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

func measureVolume(logDir string) (v volume, err error) {
	dir, err := exam.Writable(logDir)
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
	v.sync, err = timeSync(dir)
	if err != nil {
		return v, fmt.Errorf("cannot write and sync a file in %s: %w", dir, errors.Unwrap(err))
	}
	return v, nil
}

// timeSync returns the median time of a small write and its sync, as the log makes them.
func timeSync(dir string) (time.Duration, error) {
	file, err := exam.ScratchFile(dir)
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

func (v volume) report(s exam.Report, maxBytes uint64) {
	growth := maxBytes - min(v.used, maxBytes)
	room := fmt.Sprintf("%s is free, and the log may grow by %s", words.Bytes(v.free), words.Bytes(growth))
	switch {
	case v.free >= growth:
		s.OK("%s", room)
	case v.free < minFreeBytes:
		s.Fault(room, "Free some space, or move `data` to a larger disk")
	default:
		s.Warn(room,
			fmt.Sprintf("A full disk stops appends until a restart. Free some space, or set log.max_bytes under %s", words.Bytes(v.free+v.used)))
	}
	if name, ok := inMemory[v.kind]; ok {
		s.Warn("it is on "+name+", so a reboot loses the log", "Move `data` to a disk")
	} else if name, ok := networked[v.kind]; ok {
		s.Warn("it is on "+name+", where the log cannot count on syncs and locks", "Move `data` to a local disk or a block volume")
	}
	if took := "a sync takes " + v.sync.Round(time.Microsecond).String(); v.sync > slowSync {
		s.Warn(took+", and every append waits for one", "Move `data` to a faster disk, or to one that is less busy")
	} else {
		s.OK("%s", took)
	}
}
