package wal_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/span"
)

// work takes a log through all that it does, until an operation fails. It returns the last index
// that was acknowledged, and the highest that it allowed to be trimmed.
func (r *rig) work() (acknowledged, trimmable uint64, err error) {
	for range 2 {
		if err := r.tryOpen(); err != nil {
			return acknowledged, trimmable, err
		}
		for i := range 12 {
			if err := r.group(groupSize); err != nil {
				return acknowledged, trimmable, err
			}
			acknowledged = r.end()
			switch i % 4 {
			case 0:
				err = r.Prepare()
			case 1:
				err = r.Mark()
			case 3:
				trimmable = acknowledged - uint64(i%8) + 3
				err = r.Trim(trimmable, r.maxBytes)
			}
			if err != nil {
				return acknowledged, trimmable, err
			}
		}
		if err := r.Close(); err != nil {
			return acknowledged, trimmable, err
		}
	}
	return acknowledged, trimmable, nil
}

const groupSize = 3

func (r *rig) failAt(n int, fault error) {
	r.disk.Before = func(string) error {
		n--
		if n == -1 {
			return fault
		}
		return nil
	}
}

// atEveryOperation fails each operation of work in turn, under several seeds, and lets then deal
// with the wreck.
func atEveryOperation(t *testing.T, fault error, then func(r *rig)) {
	for n := 0; ; n++ {
		for seed := range uint64(8) {
			r := newRig(t, seed+uint64(n)<<8)
			r.failAt(n, fault)
			acknowledged, trimmable, err := r.work()
			if err == nil {
				if n < 100 {
					t.Fatalf("the work has only %d operations", n)
				}
				return
			}
			if !errors.Is(err, fault) {
				t.Fatalf("operation %d: %v", n, err)
			}
			t.Run(fmt.Sprint(n, "/", seed), func(t *testing.T) {
				r.t = t
				then(r)
				r.disk.Before = nil
				r.open().checkWhole()
				if end := r.end(); end != acknowledged && end != acknowledged+groupSize || r.base() > trimmable {
					t.Fatalf("the log has (%d,%d]; %d was acknowledged and %d trimmable", r.base(), end, acknowledged, trimmable)
				}
				// What it has shown, it must keep.
				shown := r.Info().End
				r.disk.CutPower()
				check.Equal(t, r.open().Info().End, shown)
				r.groups(1, 1).checkWhole()
			})
		}
	}
}

func TestPowerCutAtEveryOperation(t *testing.T) {
	atEveryOperation(t, disktest.ErrDead, func(r *rig) { r.disk.CutPower() })
}

func TestCrashAtEveryOperation(t *testing.T) {
	atEveryOperation(t, disktest.ErrDead, func(*rig) {})
}

func TestPowerCutAgainWhileOpening(t *testing.T) {
	atEveryOperation(t, disktest.ErrDead, func(r *rig) {
		for range 3 {
			r.disk.CutPower()
			r.failAt(r.random.IntN(6), disktest.ErrDead)
			if err := r.tryOpen(); err != nil && !errors.Is(err, disktest.ErrDead) {
				r.t.Fatal(err)
			}
		}
		r.disk.CutPower()
	})
}

// The disk would succeed from then on, and still holds the unsynced pages in its cache.
func TestEveryOperationFailsOnce(t *testing.T) {
	atEveryOperation(t, syscall.EIO, func(r *rig) {
		if r.Log == nil {
			return
		}
		end := r.end()
		if r.group(1) == nil || r.end() != end {
			r.t.Fatal("the log went on after a failure")
		}
	})
}

func TestFailedSyncLeavesTheLogReadable(t *testing.T) {
	r := newRig(t, 1).open().groups(2, 2)
	r.disk.Before = func(op string) error {
		if op == "sync" {
			return syscall.EIO
		}
		return nil
	}
	check.Error(t, r.group(2), "takes no more appends", "input/output error")
	check.Error(t, r.Info().Failure, "input/output error")
	got, err := read(r.Log, r.Info().Base, math.MaxUint64)
	check.OK(t, err)
	check.Equal(t, got, values(0, 4))
}

func TestDiskFillsAtEverySize(t *testing.T) {
	for capacity := 1; capacity < 4000; capacity += 13 {
		r := newRig(t, uint64(capacity))
		r.disk.Capacity = capacity
		acknowledged := uint64(0)
		err := r.tryOpen()
		for err == nil {
			acknowledged = r.end()
			err = r.Prepare()
			if err == nil {
				err = r.group(groupSize)
			}
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("capacity %d: %v", capacity, err)
		}
		r.disk.Capacity = 0
		if r.open().end() < acknowledged {
			t.Fatalf("capacity %d: the log ends at %d, and %d was acknowledged", capacity, r.end(), acknowledged)
		}
		r.groups(1, 1).checkWhole()
	}
}

func TestTornTailIsCutAndReported(t *testing.T) {
	r := newRig(t, 1).open().groups(1, 2)
	check.OK(t, r.Close())
	files := r.disk.Files()
	const name = "000000000001.wal"
	size := len(files[name])
	files[name] = append(files[name], "half a group"...)
	r.disk.Restore(files)
	r.open().checkWhole()
	check.Equal(t, r.end(), 2)
	check.Contains(t, r.messages.String(), "cutting off", name, fmt.Sprint("offset=", size), "bytes=12")
}

// large appends a group that is larger than the buffer of uncached writes, and starts at no page's start.
func (r *rig) large() (value string, err error) {
	value = strings.Repeat(fmt.Sprint(r.end(), "."), 1100<<10+r.random.IntN(5000))
	ticket, err := r.Append([]span.Transaction{transaction(value)}, nil)
	if err != nil {
		return value, err
	}
	return value, r.Sync(ticket)
}

func TestPowerCutInALargeGroup(t *testing.T) {
	for n := range 7 {
		r := newRig(t, uint64(n))
		r.maxBytes = 1 << 30
		want := values(0, r.open().groups(1, 1).end())
		r.failAt(n, disktest.ErrDead)
		for {
			value, err := r.large()
			if err != nil {
				break
			}
			want = append(want, value)
		}
		r.disk.Before = nil
		r.disk.CutPower()
		got := check.Must(read(r.open().Log, r.Info().Base, uint64(len(want))))
		check.Equal(t, slices.Equal(got, want), true)
	}
}

func TestLargeGroupsPassTheCacheByUnlessAReaderIsBehind(t *testing.T) {
	r := newRig(t, 1)
	r.maxBytes = 1 << 30
	r.open().groups(2, 2)
	check.Equal(t, r.disk.BytesUncached, 0)
	for range 5 {
		before, at := r.disk.BytesUncached, r.Info().End
		value := check.Must(r.large())
		check.Must(read(r.Log, at, math.MaxUint64))
		check.Equal(t, r.disk.BytesUncached > before+len(value), true)
	}
	before := r.disk.BytesUncached
	check.Must(read(r.Log, r.Info().Base, 1))
	check.Must(r.large())
	check.Equal(t, r.disk.BytesUncached, before)
}
