package archive

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/logplayer/logplayer/internal/storage/disk"
)

// A Sender sends a backup in pieces.
type Sender func(ctx context.Context, send func([]byte) error) error

// Copy writes a backup as it arrives, and checks it on the way.
func Copy(ctx context.Context, from Sender, to io.Writer, progress Progress) (*Manifest, error) {
	ctx, cancel := context.WithCancel(ctx)
	arriving, pipe := io.Pipe()
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	defer arriving.Close()
	wg.Go(func() {
		pipe.CloseWithError(from(ctx, func(piece []byte) error {
			if _, err := to.Write(piece); err != nil {
				return err
			}
			_, err := pipe.Write(piece)
			return err
		}))
	})
	return Check(ctx, arriving, progress)
}

// Save is Copy into a private file, which gets its name only once it is whole and synced. If that
// ends in .gz or .tgz, the file is gzipped. A name that is taken gives fs.ErrExist, unless replace is set.
func Save(ctx context.Context, from Sender, path string, replace bool, progress Progress) (*Manifest, error) {
	if !replace && exists(path) {
		return nil, fs.ErrExist
	}
	dir := filepath.Dir(path)
	draft, err := os.CreateTemp(dir, ".logplayer-backup-*"+disk.DraftSuffix)
	if err != nil {
		return nil, fmt.Errorf("cannot make a file in %s: %w", dir, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	to, flush := io.Writer(draft), func() error { return nil }
	if ext := filepath.Ext(path); ext == ".gz" || ext == ".tgz" {
		zipped := gzip.NewWriter(draft)
		to, flush = zipped, zipped.Close
	}
	m, err := Copy(ctx, from, to, progress)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(flush(), draft.Sync(), draft.Close()); err != nil {
		return nil, err
	}
	if err := publish(draft.Name(), path, replace); err != nil {
		return nil, err
	}
	return m, disk.SyncDir(dir)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// publish prefers a link, which unlike a rename fails if the name was taken meanwhile. Not every
// file system has links.
func publish(draft, path string, replace bool) error {
	switch {
	case replace:
	case os.Link(draft, path) == nil:
		return os.Remove(draft)
	case exists(path):
		return fs.ErrExist
	}
	return os.Rename(draft, path)
}
