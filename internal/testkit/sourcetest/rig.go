package sourcetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

const maxEntry = 16 << 10

var quiet = slog.New(slog.DiscardHandler)

// A rig is one log and one source. The rows' ids count up from 1.
type rig struct {
	db     Database
	disk   *disktest.Disk
	log    *wal.Log
	runner *source.Runner
	faults faults
	// beforeChange is called before each change to the disk.
	beforeChange atomic.Pointer[func() error]
	// Of the rows that have committed, the first may be in a copy, and so in any order.
	committed, copied int
}

func newRig(db Database) *rig {
	r := &rig{db: db, disk: disktest.New(1)}
	r.disk.Before = func(string) error {
		if hook := r.beforeChange.Load(); hook != nil {
			return (*hook)()
		}
		return nil
	}
	return r
}

// crashAt kills the log's process at its nth change to the disk from now, once last has returned.
func (r *rig) crashAt(n int, last func()) {
	r.beforeChange.Store(new(func() error {
		n--
		if n > 0 {
			return nil
		}
		last()
		return disktest.ErrDead
	}))
}

func (r *rig) open() {
	r.beforeChange.Store(nil)
	r.log = check.Must(wal.Open(wal.Options{MaxBytes: 64 << 20, Retain: time.Hour, Logger: quiet, Env: disk.Env{Folder: r.disk.Folder()}}))
	w := check.Must(writer.Open(writer.Options{Storage: r.log, Space: neverFull{}, MaxEntry: maxEntry, MaxProducerBytes: writer.MaxProducerBytes}))
	r.runner = check.Must(source.Open(source.Config{Name: "suite", Source: faultySource{r.db.Source(), &r.faults}}, w, config.NewTakers(nil), quiet))
}

func (r *rig) start() {
	r.open()
	r.runner.Start()
}

// stop cuts the power.
func (r *rig) stop() {
	r.disk.CutPower()
	if r.runner != nil {
		r.runner.Close()
	}
}

// follow starts the source, and returns once its table is copied.
func (r *rig) follow(ctx context.Context) error {
	r.copied = r.committed
	r.start()
	return r.runner.Wait(ctx)
}

func (r *rig) commit(rows int) (ids []int) {
	for range rows {
		r.committed++
		ids = append(ids, r.committed)
	}
	r.db.Commit(ids...)
	return ids
}

// entries returns the ids in each durable entry that has some, since the last truncate.
func (r *rig) entries() (entries [][]int) {
	cursor := r.log.Read(span.Position{})
	defer cursor.Close()
	streamed := map[int]bool{}
	for {
		s, err := cursor.Next(txlog.Follow)
		if errors.Is(err, io.EOF) {
			return entries
		}
		for e := range check.Must(s, err).Entries() {
			var ids []int
			for m := range e.Mutations() {
				if m.Op() == span.OpAlter {
					continue
				}
				if m.Op() == span.OpTruncate {
					entries, ids = nil, nil
					clear(streamed)
					continue
				}
				var row struct{ ID int }
				check.Must(0, json.Unmarshal(m.Value(), &row))
				if m.Copy() != span.NoCopy && !m.Copied() {
					streamed[row.ID] = true
				}
				if !m.Copied() || !streamed[row.ID] { // a copy may read a row that the stream has brought meanwhile
					ids = append(ids, row.ID)
				}
			}
			if len(ids) > 0 {
				entries = append(entries, ids)
			}
		}
	}
}

// awaitRows watches the log, and so asks nothing of the source.
func (r *rig) awaitRows(ctx context.Context) error {
	for {
		end := r.log.Info().End.Index()
		if len(slices.Concat(r.entries()...)) >= r.committed {
			return nil
		}
		if err := r.log.Await(ctx, end); err != nil {
			return fmt.Errorf("rows that have committed do not reach the log: %w", err)
		}
	}
}

// verify waits for the source, and compares the log with what has committed.
func (r *rig) verify(ctx context.Context) error {
	if err := r.runner.Wait(ctx); err != nil {
		return err
	}
	got := slices.Concat(r.entries()...)
	slices.Sort(got[:min(r.copied, len(got))])
	for i, id := range got {
		if id <= i {
			return fmt.Errorf("row %d is in the log twice", id)
		}
		if id != i+1 {
			return fmt.Errorf("the log has row %d where row %d belongs", id, i+1)
		}
	}
	if len(got) < r.committed {
		return fmt.Errorf("the log lacks row %d", len(got)+1)
	}
	return nil
}

type neverFull struct{}

func (neverFull) CheckSize(span.Transaction) error                    { return nil }
func (neverFull) WithRoom(_ rpc.Batch, add func() error) error        { return add() }
func (neverFull) UntilRoom(_ context.Context, try func() error) error { return try() }
