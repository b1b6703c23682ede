package bolt

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/logplayer/logplayer/internal/storage/archive"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/span"
)

// SendBackup sends a backup file of one commit. Later commits go on, but reuse none of its pages
// until it returns.
func (s *Store) SendBackup(send func([]byte) error) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		manifest := archive.Manifest{Kind: archive.Shard}
		err := tx.Bucket(positionsBucket).ForEach(func(log, stored []byte) error {
			pos, err := span.ParsePosition(stored)
			manifest.Positions = append(manifest.Positions, archive.Position{Log: string(log), Index: pos.Index()})
			return err
		})
		if err != nil {
			return err
		}
		store := archive.Part{File: archive.File{Name: fileName, Size: tx.Size()}, Copy: func(w io.Writer) error {
			_, err := tx.WriteTo(w)
			return err
		}}
		return archive.Write(manifest, []archive.Part{store}, send)
	})
}

// StoredPosition reads a position from a store that is not open, and writes nothing. A store that
// is yet to be made is empty, and one that is open gives disk.ErrLocked.
func StoredPosition(dir, log string) (pos span.Position, err error) {
	path := filepath.Join(dir, fileName)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return pos, nil
	} else if err != nil {
		return pos, err
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Millisecond})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return pos, disk.ErrLocked
	} else if err != nil {
		return pos, fmt.Errorf("cannot open %s: %w", path, err)
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() { // reading on would end the process
			return fmt.Errorf("it is cut short: it has %d of at least %d bytes", info.Size(), tx.Size())
		}
		// If opening would lay the file out or upgrade it, its positions would stay as they are.
		if err := layout.Prepare(tx); err != nil && !errors.Is(err, bolterrors.ErrTxNotWritable) {
			return err
		}
		if positions := tx.Bucket(positionsBucket); positions != nil {
			pos, err = span.ParsePosition(positions.Get([]byte(log)))
		}
		return err
	})
	if err != nil {
		return pos, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return pos, nil
}
