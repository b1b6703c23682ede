package doctor

import (
	"context"
	"errors"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A readOnlyFolder can be read, and silently drops writes. It lets doctor run the log's own recovery without changing a
// file.
type readOnlyFolder struct{ disk.Folder }

var errWouldCreate = errors.New("there is no log")

func (readOnlyFolder) Create(string) (disk.File, error) { return nil, errWouldCreate }

func (readOnlyFolder) Rename(_, _ string) error { return nil }

func (readOnlyFolder) Remove(string) error { return nil }

func (readOnlyFolder) Sync() error { return nil }

func (u readOnlyFolder) Open(name string) (disk.File, error) {
	file, err := u.Folder.Open(name)
	if err != nil {
		return nil, err
	}
	return readOnlyFile{file}, nil
}

type readOnlyFile struct{ disk.File }

func (readOnlyFile) WriteAt(b []byte, _ int64) (int, error) { return len(b), nil }

func (readOnlyFile) WriteUncachedAt([]byte, int64) error { return nil }

func (readOnlyFile) Truncate(int64) error { return nil }

func (readOnlyFile) Sync() error { return nil }

// A readOnlyTerm serves a log's notes, and silently drops writes.
type readOnlyTerm struct{ notes map[string][]byte }

func (u readOnlyTerm) Note(key string) []byte { return u.notes[key] }

func (u readOnlyTerm) Notes() map[string][]byte { return u.notes }

func (readOnlyTerm) Sync(wal.Ticket) error { return nil }

func (readOnlyTerm) Info() wal.Info { return wal.Info{} }

func (readOnlyTerm) String() string { return "Kafka" }

func (readOnlyTerm) MaxEntry() int { return limit.Entry }

func (readOnlyTerm) AwaitRoom(context.Context) error { return nil }

func (readOnlyTerm) Lost(string, uint64) bool { return false }

func (readOnlyTerm) Append([]span.Transaction, func(uint64) []wal.Note) (wal.Ticket, error) {
	return 0, nil
}
