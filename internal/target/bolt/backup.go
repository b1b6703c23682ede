package bolt

import (
	"io"

	"go.etcd.io/bbolt"

	"github.com/logplayer/logplayer/internal/backup"
	"github.com/logplayer/logplayer/span"
)

// SendBackup sends a backup file of one commit. Later commits go on, but reuse none of its pages
// until it returns.
func (s *Store) SendBackup(send func([]byte) error) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		manifest := backup.Manifest{Kind: backup.Shard}
		err := tx.Bucket(positionsBucket).ForEach(func(log, stored []byte) error {
			pos, err := span.ParsePosition(stored)
			manifest.Positions = append(manifest.Positions, backup.Position{Log: string(log), Index: pos.Index()})
			return err
		})
		if err != nil {
			return err
		}
		store := backup.Part{File: backup.File{Name: fileName, Size: tx.Size()}, Copy: func(w io.Writer) error {
			_, err := tx.WriteTo(w)
			return err
		}}
		return backup.Write(manifest, []backup.Part{store}, send)
	})
}
