package embedded

import (
	"io"
	"maps"
	"path"
	"slices"

	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/storage/archive"
	"github.com/logplayer/logplayer/span"
)

// BackUp sends a backup of the given parts and the log. Producers and holds are in the log's files.
func (s *Log) BackUp(parts []archive.Part, send func([]byte) error) error {
	err := s.log.BackUp(func(base, end span.Position, sizes map[string]int64, copyFile func(string, io.Writer) error) error {
		for _, name := range slices.Sorted(maps.Keys(sizes)) {
			parts = append(parts, archive.Part{
				File: archive.File{Name: path.Join(archive.LogFolder, name), Size: sizes[name]},
				Copy: func(w io.Writer) error { return copyFile(name, w) },
			})
		}
		log := &archive.Log{Name: s.Name(), Base: base.Index(), End: end.Index()}
		return archive.Write(archive.Manifest{Kind: archive.Daemon, Log: log}, parts, send)
	})
	return writer.ToStatus(withRemedy(err, s.opts.Dir))
}
