// Package tally is a toy target, and the model for a real one. It counts the puts that it is given, so one that is
// lost or repeated shows.
package tally

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"net/url"
	"os"
	"path/filepath"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/deliver/local"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// Connector reads tally://DIR. The key `max` is the count past which the target rejects entries.
func Connector(url string, folder keys.Folder) (connector.Target, keys.Map, error) {
	t := &target{dir: folder.Dir(url), max: math.MaxInt}
	return t, keys.Map{"max": keys.Count(&t.max)}, nil
}

type target struct {
	dir string
	max int
}

func (t *target) String() string      { return "tally://" + t.dir }
func (t *target) Places() []string    { return []string{t.String()} }
func (t *target) Advise(error) string { return "Make the folder " + t.dir }

func (t *target) Validate() error {
	if t.max == 1 {
		return errors.New("a max of 1 leaves nothing to count")
	}
	return nil
}

func (t *target) Open(*slog.Logger) (connector.Store, error) { return local.Store(store{t}), nil }

func (t *target) Check(ctx context.Context, e *connector.TargetExam) {
	read := func() (span.Position, error) { return store{t}.Position(ctx, e.Log) }
	pos, err := read()
	if err != nil {
		e.Failed(err, t.Advise(err))
		return
	}
	e.CheckPosition(pos, read)
}

// A store has one file for each log. It trusts that no other process writes the folder.
type store struct{ *target }

// A Tally is the content of one file. Since that is replaced whole, the count and the position change together.
type Tally struct {
	Position []byte
	Puts     int
}

func fileOf(log string) string { return url.PathEscape(log) + ".json" }

// Read returns the tally of a log.
func Read(dir, log string) (t Tally, err error) {
	content, err := os.ReadFile(filepath.Join(dir, fileOf(log)))
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(dir)
		return t, err
	}
	return t, cmp.Or(err, json.Unmarshal(content, &t))
}

func (s store) Position(_ context.Context, log string) (span.Position, error) {
	t, err := Read(s.dir, log)
	if err != nil {
		return span.Position{}, err
	}
	return span.ParsePosition(t.Position)
}

func (s store) Apply(_ context.Context, log string, sp span.Span) error {
	t, err := Read(s.dir, log)
	if err != nil {
		return err
	}
	if pos, err := span.ParsePosition(t.Position); err != nil || pos != sp.From() {
		return cmp.Or(err, shard.ErrMoved)
	}
	t.Position = sp.To().Bytes()
	for e := range sp.Entries() {
		for m := range e.Mutations() {
			if m.Op() == span.OpPut {
				t.Puts++
			}
		}
	}
	if t.Puts > s.max {
		return shard.Reject(problem.Errorf("the count would pass its max of %d", s.max).Fix("Raise `max`"))
	}
	return s.write(log, t)
}

func (s store) write(log string, t Tally) error {
	content, err := json.Marshal(t)
	if err != nil {
		return err
	}
	folder, err := disk.Lock(s.dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return disk.WriteAtomic(folder, fileOf(log), content)
}
