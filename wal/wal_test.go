package wal_test

import (
	"errors"
	"io"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

func TestEveryRangeReadsTheSameFromMemoryAndFromFiles(t *testing.T) {
	r := newRig(t, 1).open().groups(8, 3)
	for range 2 {
		for after := range r.end() + 1 {
			at, ok := r.At(after)
			check.Equal(t, ok, true)
			for to := after; to <= r.end(); to++ {
				got, err := read(r.Log, at, to)
				check.OK(t, err)
				check.Equal(t, got, values(after, to))
			}
		}
		check.OK(t, r.Close())
		r.open()
	}
}

func TestNothingShowsBeforeItsSync(t *testing.T) {
	r := newRig(t, 1).open()
	ticket, err := r.Append([]span.Transaction{transaction("x")}, func(uint64) []wal.Note { return []wal.Note{{Key: "k", Value: []byte("v")}} })
	check.OK(t, err)
	_, err = r.Read(span.Position{}).Next(math.MaxUint64)
	check.Equal(t, err, io.EOF)
	check.Equal(t, r.Note("k"), nil)
	check.OK(t, r.Sync(ticket))
	check.Equal(t, r.end(), 1)
	check.Equal(t, string(r.Note("k")), "v")
}

func TestOneSyncServesAllWaitingAppends(t *testing.T) {
	r := newRig(t, 1).open()
	syncs := 0
	r.disk.Before = func(op string) error {
		if op == "sync" {
			syncs++
		}
		return nil
	}
	var tickets []wal.Ticket
	for range 10 {
		tickets = append(tickets, check.Must(r.Append([]span.Transaction{transaction("x")}, nil)))
	}
	for _, ticket := range tickets {
		check.OK(t, r.Sync(ticket))
	}
	check.Equal(t, syncs, 1)
	check.Equal(t, r.end(), 10)
}

func TestEachOpeningHasItsOwnTimeline(t *testing.T) {
	r := newRig(t, 1).open().groups(1, 2)
	backup := r.disk.Files()
	second, fourth := r.Info().End, r.groups(1, 2).Info().End
	check.Equal(t, second.Timeline(), fourth.Timeline())

	r.disk.Restore(backup)
	r.open().groups(10, 2)
	check.OK(t, r.Close())
	r.open()
	at, _ := r.At(2)
	check.Equal(t, at, second)
	_, err := read(r.Log, fourth, math.MaxUint64)
	check.Error(t, err, "entry 4 is from another timeline")
	_, err = read(r.Log, span.NewPosition(second.LogID(), 0, 99, 0), math.MaxUint64)
	check.Error(t, err, "past its end at 22")
	_, err = read(r.Log, span.NewPosition(7, 0, 0, 0), math.MaxUint64)
	check.Error(t, err, "belongs to log 7")
}

func TestTrimNeedsBothAHoldPastTheSegmentAndAReason(t *testing.T) {
	r := newRig(t, 1).open().groups(12, 2)
	check.OK(t, r.Trim(r.end(), 0))
	check.Equal(t, r.base(), 0)

	r.now = r.now.Add(2 * time.Hour)
	check.Equal(t, r.Info().Wanted > 0, true)
	check.OK(t, r.Trim(0, r.maxBytes))
	check.Equal(t, r.base(), 0)
	check.OK(t, r.Trim(12, 0))
	if base := r.base(); base == 0 || base > 12 {
		t.Fatalf("the base is %d with a hold at 12", base)
	}
	r.checkWhole()

	end := r.Info().End
	check.OK(t, r.Trim(r.end(), 0))
	check.OK(t, r.Close())
	check.Equal(t, r.open().Info().Base, end)
	check.Equal(t, len(r.disk.Files()), 2)
	r.groups(1, 1).checkWhole()
}

func TestFullLogTakesNotesAndNoEntriesUntilTrimmed(t *testing.T) {
	r := newRig(t, 1).open()
	var err error
	for err == nil {
		err = r.group(1)
	}
	check.Equal(t, err, wal.ErrFull)
	check.OK(t, r.group(0))
	check.OK(t, r.Trim(r.end(), 1000))
	if r.base() == 0 || r.base() > r.end()/2 {
		t.Fatalf("trimmed up to %d of %d for 1000 bytes", r.base(), r.end())
	}
	r.groups(1, 1).checkWhole()
}

// Writers race each other and the trimmer. Readers see consecutive indexes or an error.
func TestReadersNeverSeeAJumpOrAReordering(t *testing.T) {
	log := check.Must(wal.Open(wal.Options{Dir: t.TempDir(), MaxBytes: 32 << 20}))
	big := []span.Transaction{transaction(strings.Repeat("x", 200<<10))}
	var writers, readers sync.WaitGroup
	var trimming sync.Mutex
	var done atomic.Bool
	var overtaken atomic.Int64
	for range 4 {
		writers.Go(func() {
			for range 100 {
				trimming.Lock()
				err := log.Trim(math.MaxUint64, 16<<20)
				trimming.Unlock()
				if err := errors.Join(err, log.Sync(check.Must(log.Append(big, nil)))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	follow := func(pause func(at uint64)) {
		at := log.Info().Base
		cursor := log.Read(at)
		defer cursor.Close()
		for next := at.Index() + 1; ; pause(next) {
			s, err := cursor.Next(math.MaxUint64)
			switch {
			case errors.Is(err, wal.ErrNotOnLog):
				overtaken.Add(1)
				return
			case errors.Is(err, io.EOF) && done.Load():
				return
			case err != nil && !errors.Is(err, io.EOF):
				t.Error(err)
				return
			}
			for e := range s.Entries() {
				if e.Index() != next {
					t.Errorf("entry %d came where %d should", e.Index(), next)
				}
				next++
			}
		}
	}
	for _, pause := range []func(uint64){
		func(uint64) {},
		func(at uint64) {
			for log.Info().Base.Index()+1 < at && !done.Load() { // stay on the edge of trimming
				time.Sleep(time.Millisecond)
			}
		},
	} {
		readers.Go(func() {
			for !done.Load() {
				follow(pause)
			}
		})
	}
	late := log.Read(span.Position{})
	writers.Wait()
	done.Store(true)
	readers.Wait()
	_, err := late.Next(math.MaxUint64)
	check.Error(t, err, "entry 1 is trimmed")
	check.Equal(t, log.Info().End.Index(), 400)
	t.Logf("trimming overtook a reader %d times", overtaken.Load())
	check.OK(t, log.Close())
}

func TestFolderIsLocked(t *testing.T) {
	dir := t.TempDir()
	log := check.Must(wal.Open(wal.Options{Dir: dir}))
	_, err := wal.Open(wal.Options{Dir: dir})
	check.Error(t, err, dir, "in use by another process")
	check.OK(t, log.Close())
	check.OK(t, check.Must(wal.Open(wal.Options{Dir: dir})).Close())
}

func TestSmallGroupsGoOverPreparedZerosWhichClosingCutsOff(t *testing.T) {
	r := newRig(t, 1)
	r.maxBytes = 1 << 30
	size := func() int64 { return int64(len(r.disk.Files()["000000000001.wal"])) }
	check.OK(t, r.open().groups(10, 1).Prepare())
	prepared := size()
	r.groups(10, 1).checkWhole()
	check.Equal(t, size(), prepared)
	check.OK(t, r.Close())
	check.Equal(t, size(), r.Info().Bytes)
}

func TestCursorsThatReadTogetherCostOnePass(t *testing.T) {
	r := newRig(t, 1)
	r.maxBytes = 16 << 20
	r.open()
	const entries, size = 30, 300 << 10
	for range entries {
		check.OK(t, r.Sync(check.Must(r.Append([]span.Transaction{transaction(strings.Repeat("x", size))}, nil))))
	}
	check.OK(t, r.Close())
	r.open()
	r.disk.BytesRead = 0
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if values, err := read(r.Log, r.Info().Base, entries); err != nil || len(values) != entries {
				t.Error(len(values), err)
			}
		})
	}
	wg.Wait()
	if r.disk.BytesRead > 2*entries*size {
		t.Fatalf("read %d bytes of a log of %d", r.disk.BytesRead, entries*size)
	}
}

func TestSpansDoNotKeepLargeNotesAlive(t *testing.T) {
	dir := t.TempDir()
	log := check.Must(wal.Open(wal.Options{Dir: dir}))
	note := func(uint64) []wal.Note { return []wal.Note{{Key: "checkpoint", Value: make([]byte, 1<<20)}} }
	const entries = 100
	for range entries {
		check.OK(t, log.Sync(check.Must(log.Append([]span.Transaction{transaction("x")}, note))))
	}
	for range 2 { // from the tail, and from the files
		check.Equal(t, len(check.Must(read(log, log.Info().Base, entries))), entries)
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		if stats.HeapAlloc > entries<<20/2 {
			t.Fatalf("%d bytes are live", stats.HeapAlloc)
		}
		check.OK(t, log.Close())
		log = check.Must(wal.Open(wal.Options{Dir: dir}))
	}
	check.OK(t, log.Close())
}
