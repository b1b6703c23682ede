package logservice

import (
	"io"
	"maps"
	"path"
	"slices"

	"github.com/logplayer/logplayer/internal/backup"
	"github.com/logplayer/logplayer/span"
)

// BackUp sends a backup of the given parts and the log. Producers and holds are in the log's files.
func (s *Service) BackUp(parts []backup.Part, send func([]byte) error) error {
	err := s.log.BackUp(func(base, end span.Position, sizes map[string]int64, copyFile func(string, io.Writer) error) error {
		for _, name := range slices.Sorted(maps.Keys(sizes)) {
			parts = append(parts, backup.Part{
				File: backup.File{Name: path.Join(backup.LogFolder, name), Size: sizes[name]},
				Copy: func(w io.Writer) error { return copyFile(name, w) },
			})
		}
		log := &backup.Log{Name: s.name, Base: base.Index(), End: end.Index()}
		return backup.Write(backup.Manifest{Kind: backup.Daemon, Log: log}, parts, send)
	})
	return toStatus(withRemedy(err, s.opts.Dir))
}
