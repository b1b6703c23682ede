//go:build tla

package tla

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/log/embedded"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/wal"
)

const retain = time.Hour

// A faultyLog is the real log on real files, which can be crashed and restored.
type faultyLog struct {
	*embedded.Log
	t      *testing.T
	dir    string
	now    time.Time
	random func() uint64
}

func openLog(t *testing.T, random func() uint64) *faultyLog {
	l := &faultyLog{t: t, dir: t.TempDir(), now: time.Unix(1e9, 0), random: random}
	l.open()
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func (l *faultyLog) open() {
	var err error
	l.Log, err = embedded.Open("", wal.Options{
		Dir: l.dir, Retain: retain, MaxBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler),
		Env: disk.Env{Now: func() time.Time { return l.now }, Random: l.random},
	})
	must(l.t, err)
}

func (l *faultyLog) copyOf(dir string) string {
	copied := l.t.TempDir()
	must(l.t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// backup copies the files as they are, without what waits for a sync.
func (l *faultyLog) backup() string { return l.copyOf(l.dir) }

func (l *faultyLog) restore(backup string) {
	must(l.t, l.Close())
	l.dir = l.copyOf(backup)
	l.open()
}

// restart loses what was not synced if it is a crash. Closing would sync that.
func (l *faultyLog) restart(crash bool) {
	if crash {
		l.restore(l.backup())
		return
	}
	must(l.t, l.Close())
	l.open()
}
