// Package archive writes, checks and restores backup files. docs/log-format.md lays them out.
package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/storage/segment"
)

const format = 1

// The names in an archive. The manifest comes first and the checksums last. The files between them have the
// same names as in a data folder.
const (
	manifestName = "manifest.json"
	sumsName     = "SHA256SUMS"

	LogFolder = "log"
	StoreName = "shard.db"
	StateName = "operator.db"
	headName  = LogFolder + "/" + segment.HeadName
)

// maxManifest has room for the segments of a log of many terabytes.
const maxManifest = 32 << 20

// A Kind says whose data folder a backup is of.
type Kind string

// The kinds.
const (
	Daemon Kind = "daemon"
	Shard  Kind = "shard"
)

// A Manifest says what a backup holds.
type Manifest struct {
	Format  int       `json:"format"`
	Kind    Kind      `json:"kind"`
	Time    time.Time `json:"time"`
	Release string    `json:"release"`
	// Log is nil for a shard, and for a daemon whose log is remote.
	Log *Log `json:"log,omitempty"`
	// Positions are a shard's, in order of log.
	Positions []Position `json:"positions,omitempty"`
	// Files are in the order of the archive.
	Files []File `json:"files"`
}

// A Log has the entries after Base, up to End.
type Log struct {
	Name string `json:"name"`
	Base uint64 `json:"base"`
	End  uint64 `json:"end"`
}

// A Position is how far a shard has come in one log.
type Position struct {
	Log   string `json:"log"`
	Index uint64 `json:"index"`
}

// A File is one file of a data folder.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// Bytes returns the size of the files.
func (m *Manifest) Bytes() (bytes uint64) {
	for _, f := range m.Files {
		bytes += uint64(f.Size)
	}
	return bytes
}

// String says what the backup holds.
func (m *Manifest) String() string {
	var parts []string
	switch {
	case m.Kind == Shard && len(m.Positions) == 0:
		return "an empty store"
	case m.Kind == Shard:
		for _, p := range m.Positions {
			parts = append(parts, fmt.Sprintf("index %d of log %q", p.Index, p.Log))
		}
		return "a store at " + strings.Join(parts, " and ")
	case m.Log == nil:
	case m.Log.Base == m.Log.End:
		parts = append(parts, fmt.Sprintf("log %q with no entries, at index %d", m.Log.Name, m.Log.End))
	default:
		parts = append(parts, fmt.Sprintf("log %q with %s", m.Log.Name, words.Entries(m.Log.Base+1, m.Log.End)))
	}
	if slices.ContainsFunc(m.Files, func(f File) bool { return f.Name == StateName }) {
		parts = append(parts, "the operator state")
	}
	return strings.Join(parts, ", and ")
}

func parseManifest(b []byte) (*Manifest, error) {
	// A later format may change the type of any other field.
	var version struct{ Format int }
	if err := json.Unmarshal(b, &version); err != nil {
		return nil, corrupt("its manifest cannot be read: %v", err)
	}
	switch {
	case version.Format < 1:
		return nil, fmt.Errorf("%w: its manifest names no format", errNotBackup)
	case version.Format != format:
		return nil, problem.Errorf("it has backup format %d, and this release reads format %d", version.Format, format).
			Fix("Use the release that wrote it")
	}
	m := new(Manifest)
	err := json.Unmarshal(b, m)
	if err == nil {
		err = m.checkFiles()
	}
	if err != nil {
		return nil, corrupt("its manifest is wrong: %v", err)
	}
	return m, nil
}

// checkFiles accepts only the exact names of a complete data folder, so that no other name is ever used as a path.
// A log's head must come last.
func (m *Manifest) checkFiles() error {
	var names, want []string
	for _, f := range m.Files {
		names = append(names, f.Name)
	}
	switch {
	case m.Kind == Shard && m.Log == nil:
		want = []string{StoreName}
	case m.Kind != Daemon:
		return fmt.Errorf("it is of the unknown kind %q", m.Kind)
	case m.Log == nil || slices.Contains(names, StateName):
		want = []string{StateName}
	}
	if m.Log != nil {
		if len(names) < len(want)+2 {
			return errors.New("it lacks the files of a log")
		}
		first, _ := segment.ParseName(path.Base(names[len(want)]))
		for i := range len(names) - len(want) - 1 {
			want = append(want, path.Join(LogFolder, segment.Name(max(first, 1)+uint64(i))))
		}
		want = append(want, headName)
	}
	for i, name := range names {
		if i >= len(want) || name != want[i] {
			return fmt.Errorf("it lists the unexpected name %.100q", name)
		}
	}
	if len(names) == 0 {
		return errors.New("it lists no file")
	}
	return nil
}
