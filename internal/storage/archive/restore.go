package archive

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/segment"
)

// unfinished is written in place of a log's head during a restore. After a crash, it makes a daemon refuse the
// folder instead of starting a new log there, and it tells the next restore that it may remove the files.
const unfinished = "A restore into this folder has not finished. Run logplayer restore again.\n"

// Restore unpacks a backup into a data folder, which it makes if need be. Files get their names
// only once the whole backup has proved sound. The folder itself is never renamed, so it may be a
// mount point.
func Restore(ctx context.Context, from io.Reader, dir string, progress Progress) (_ *Manifest, err error) {
	r, err := open(ctx, from, progress)
	if err != nil {
		return nil, err
	}
	d := &destination{dir: dir}
	defer func() { d.release(err != nil) }()
	if err := d.claim(r.manifest.Log != nil); err != nil {
		return nil, err
	}
	if err := d.fill(r); err != nil {
		return nil, errors.Join(err, d.clear())
	}
	return r.manifest, nil
}

// A destination is a data folder, held with the locks that a shard and a daemon take.
type destination struct {
	dir       string
	data, log disk.Folder // log may be nil
	made      []string    // folders, outermost first
}

func (d *destination) path(name string) string { return filepath.Join(d.dir, name) }

// claim locks the folder and removes what an unfinished restore left there. It fails if the folder has any other
// LogPlayer data.
func (d *destination) claim(forLog bool) (err error) {
	d.data, err = d.lock(d.dir)
	if err != nil {
		return err
	}
	info, err := os.Stat(d.path(LogFolder))
	if forLog || err == nil && info.IsDir() {
		d.log, err = d.lock(d.path(LogFolder))
		if err != nil {
			return err
		}
	}
	names, err := d.list()
	if err != nil {
		return err
	}
	head, _ := os.ReadFile(d.path(headName)) // a head that cannot be read is assumed to belong to a real log
	for _, name := range slices.Backward(names) {
		if !strings.HasSuffix(name, disk.DraftSuffix) && (name == StoreName || string(head) != unfinished) {
			return problem.Errorf("%s already has %s", d.dir, describe(name)).Fix("Restore into a new folder, or move that away first")
		}
	}
	return d.clear()
}

func describe(name string) string {
	switch name {
	case StoreName:
		return "a store, " + name
	case StateName:
		return "operator state, " + name
	}
	return "a log, in " + LogFolder + "/"
}

func (d *destination) lock(dir string) (disk.Folder, error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		d.made = append(d.made, dir)
	}
	if err := disk.Make(dir); err != nil {
		return nil, err
	}
	folder, err := disk.Lock(dir)
	if errors.Is(err, disk.ErrLocked) {
		d.made = nil // they are the other process's now
		return nil, problem.Errorf("%w", err).Fix("Stop the daemon or shard that runs there, or restore into a new folder")
	}
	return folder, err
}

// list returns LogPlayer's files in the folder, drafts too, with a log's head last.
func (d *destination) list() (names []string, err error) {
	candidates := []string{StoreName, StateName}
	if d.log != nil {
		entries, err := os.ReadDir(d.path(LogFolder))
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			name := strings.TrimSuffix(e.Name(), disk.DraftSuffix)
			if _, ok := segment.ParseName(name); ok {
				candidates = append(candidates, filepath.Join(LogFolder, name))
			}
		}
		candidates = append(slices.Compact(candidates), headName)
	}
	for _, candidate := range candidates {
		for _, name := range []string{candidate + disk.DraftSuffix, candidate} {
			if _, err := os.Lstat(d.path(name)); err == nil {
				names = append(names, name)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return names, nil
}

// clear removes what a restore has written.
func (d *destination) clear() error {
	names, err := d.list()
	if err != nil {
		return err
	}
	return d.applyDurably(names, os.Remove)
}

func (d *destination) fill(r *reader) error {
	if r.manifest.Log != nil {
		if err := disk.WriteAtomic(d.log, segment.HeadName, []byte(unfinished)); err != nil {
			return err
		}
	}
	var names []string
	for _, f := range r.manifest.Files {
		if err := d.writeDraft(r, f); err != nil {
			return err
		}
		names = append(names, f.Name)
	}
	if err := r.finish(); err != nil {
		return err
	}
	return d.applyDurably(names, func(path string) error { return os.Rename(path+disk.DraftSuffix, path) })
}

func (d *destination) writeDraft(r *reader, f File) error {
	file, err := os.OpenFile(d.path(f.Name)+disk.DraftSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = r.copy(f, file)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// applyDurably renames or removes files, and syncs their folders. It changes a log's head only once the other
// changes are durable.
func (d *destination) applyDurably(names []string, change func(path string) error) error {
	for _, name := range names {
		if name == headName {
			if err := d.sync(); err != nil {
				return err
			}
		}
		if err := change(d.path(name)); err != nil {
			return err
		}
	}
	return d.sync()
}

func (d *destination) sync() error {
	if d.log == nil {
		return d.data.Sync()
	}
	return errors.Join(d.data.Sync(), d.log.Sync())
}

func (d *destination) release(failed bool) {
	for _, dir := range slices.Backward(d.made) {
		if failed {
			_ = os.Remove(dir) // an empty folder that stays does no harm
		}
	}
	for _, folder := range []disk.Folder{d.log, d.data} {
		if folder != nil {
			_ = folder.Close() // it was synced
		}
	}
}
