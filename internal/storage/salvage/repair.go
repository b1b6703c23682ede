package salvage

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/segment"
)

// Repair cuts the log down to the part that the report found intact. First it saves each file that it will change
// or remove in a new folder, whose path it returns. If it is interrupted, check and repair again.
func (r *Report) Repair() (copies string, err error) {
	if !r.Sound {
		return "", errors.New("no segment is sound, so there is nothing to keep")
	}
	var dropped []string
	for name := range r.files {
		if number, ok := segment.ParseName(name); ok && (number < r.keep.First || number > r.keep.Last) {
			dropped = append(dropped, name)
		}
	}
	last := segment.Name(r.keep.Last)
	copies, err = os.MkdirTemp(r.folder.Path(""), time.Now().UTC().Format("cut-20060102-150405-"))
	if err != nil {
		return "", err
	}
	if err := r.saveCopies(copies, last, dropped); err != nil {
		return copies, err
	}

	for _, name := range dropped {
		if err := r.folder.Remove(name); err != nil {
			return copies, err
		}
	}
	file, err := r.folder.Open(last)
	if err != nil {
		return copies, err
	}
	if err := errors.Join(file.Truncate(r.keep.Durable), file.Sync(), file.Close(), r.folder.Sync()); err != nil {
		return copies, err
	}
	return copies, disk.WriteAtomic(r.folder, segment.HeadName, r.keep.Bytes())
}

// saveCopies uses hard links for the files that will only be removed or replaced, which takes no disk space.
func (r *Report) saveCopies(copies, last string, dropped []string) error {
	for _, name := range append(dropped, segment.HeadName) {
		if _, exists := r.files[name]; exists {
			if err := os.Link(r.folder.Path(name), filepath.Join(copies, name)); err != nil {
				return err
			}
		}
	}
	if r.files[last] > r.keep.Durable {
		if err := copyFile(r.folder.Path(last), filepath.Join(copies, last)); err != nil {
			return err
		}
	}
	folder, err := disk.Lock(copies)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close(), r.folder.Sync())
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	destination, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(destination, source)
	return errors.Join(err, destination.Sync(), destination.Close())
}
