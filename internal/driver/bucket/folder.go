package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/storage/disk"
)

// A file is first written under a temporary name with this prefix, which Delta's readers ignore.
const tempPrefix = ".logplayer-part-"

// Folder is a Bucket on a file system that has hard links. It is made on the first write.
// Its files and folders follow the umask, since other users' engines read them.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

func (f Folder) Get(ctx context.Context, name string) ([]byte, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return os.ReadFile(f.path(name))
}

func (f Folder) GetRange(ctx context.Context, name string, offset, size int64) ([]byte, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(file, offset, size), data)
	return data, err
}

func (f Folder) Stat(_ context.Context, name string) (File, error) {
	info, err := os.Stat(f.path(name))
	if err != nil {
		return File{}, err
	}
	return File{Name: info.Name(), Size: info.Size(), Modified: info.ModTime()}, nil
}

func (f Folder) List(_ context.Context, folder, prefix, after string) (files []File, err error) {
	entries, err := os.ReadDir(f.path(folder))
	for _, e := range entries {
		if e.IsDir() || e.Name() <= after || !strings.HasPrefix(e.Name(), prefix) {
			continue
		}
		if info, err := e.Info(); err == nil {
			files = append(files, File{Name: e.Name(), Size: info.Size(), Modified: info.ModTime()})
		} else if ignoreMissing(err) != nil {
			return nil, err
		}
	}
	return files, ignoreMissing(err)
}

func (f Folder) Create(ctx context.Context, name string, data []byte) error {
	return f.put(ctx, name, data, os.Link)
}

func (f Folder) Replace(ctx context.Context, name string, data []byte) error {
	return f.put(ctx, name, data, os.Rename)
}

func (f Folder) put(ctx context.Context, name string, data []byte, publish func(part, path string) error) error {
	dir := filepath.Dir(f.path(name))
	if err := disk.MakeShared(dir); err != nil {
		return err
	}
	part, err := os.OpenFile(filepath.Join(dir, tempPrefix+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	err = disk.WriteOnce(part, data)
	if err == nil {
		err = part.Sync()
	}
	if err := errors.Join(err, part.Close(), context.Cause(ctx)); err != nil {
		return err
	}
	if err := publish(part.Name(), f.path(name)); err != nil {
		return err
	}
	return disk.SyncDir(dir)
}

func (f Folder) Delete(_ context.Context, name string) error {
	return ignoreMissing(os.Remove(f.path(name)))
}

func (f Folder) Sync(_ context.Context, folder string) error { return disk.SyncDir(f.path(folder)) }

// RemoveTempFiles may delete the file of a writer that is only slow. That is safe, because its write then fails.
func (f Folder) RemoveTempFiles(ctx context.Context, folder string) error {
	return deleteOld(ctx, f, folder, tempPrefix)
}

// deleteOld deletes the files with a prefix that have not changed for an hour.
func deleteOld(ctx context.Context, b Bucket, folder, prefix string) error {
	files, err := b.List(ctx, folder, prefix, "")
	for _, file := range files {
		if time.Since(file.Modified) >= time.Hour {
			err = errors.Join(err, b.Delete(ctx, path.Join(folder, file.Name)))
		}
	}
	return err
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
