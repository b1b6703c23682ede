package wal_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a log on a disk that can fail. Its segments hold about 1 KiB.
type rig struct {
	*wal.Log
	t        *testing.T
	disk     *disktest.Disk
	random   *rand.Rand
	now      time.Time
	maxBytes int64
	messages bytes.Buffer
}

func newRig(t *testing.T, seed uint64) *rig {
	return &rig{t: t, disk: disktest.New(seed), random: rand.New(rand.NewPCG(seed, 1)), now: time.Unix(1e9, 0), maxBytes: 8 << 10}
}

func (r *rig) tryOpen() (err error) {
	r.Log, err = wal.Open(wal.Options{
		MaxBytes: r.maxBytes, Retain: time.Hour, Logger: slog.New(slog.NewTextHandler(&r.messages, nil)),
		Env: disk.Env{Folder: r.disk.Folder(), Now: func() time.Time { return r.now }, Random: r.random.Uint64},
	})
	return err
}

func (r *rig) open() *rig {
	r.t.Helper()
	check.OK(r.t, r.tryOpen())
	return r
}

// value is what the tests put in the entry at an index. Some are longer than a sector.
func value(index uint64) string { return fmt.Sprint(index, strings.Repeat(".", int(index*37%150))) }

func transaction(value string) span.Transaction {
	return check.Must(span.NewTransaction(span.Put("t", nil, []byte(value))))
}

// group appends n entries with a note of the last index, and syncs them.
func (r *rig) group(n int) error {
	var transactions []span.Transaction
	for i := range uint64(n) {
		transactions = append(transactions, transaction(value(r.end()+1+i)))
	}
	ticket, err := r.Append(transactions, func(last uint64) []wal.Note {
		return []wal.Note{{Key: "last", Value: strconv.AppendUint(nil, last, 10)}}
	})
	if err != nil {
		return err
	}
	return r.Sync(ticket)
}

func (r *rig) groups(count, size int) *rig {
	r.t.Helper()
	for range count {
		check.OK(r.t, r.group(size))
	}
	return r
}

func (r *rig) base() uint64 { return r.Info().Base.Index() }
func (r *rig) end() uint64  { return r.Info().End.Index() }

// read returns the values after a position, having checked that the spans touch.
func read(log *wal.Log, after span.Position, to uint64) (values []string, err error) {
	cursor := log.Read(after)
	defer cursor.Close()
	for {
		s, err := cursor.Next(to)
		if errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return values, err
		}
		if s.From() != after {
			return values, fmt.Errorf("span %v follows %v", s, after)
		}
		values, after = append(values, spantest.Values(s)...), s.To()
	}
}

func values(after, to uint64) (values []string) {
	for index := after + 1; index <= to; index++ {
		values = append(values, value(index))
	}
	return values
}

// checkWhole reads all that the log has, and compares the entries and the note with its end.
func (r *rig) checkWhole() {
	r.t.Helper()
	got, err := read(r.Log, r.Info().Base, math.MaxUint64)
	check.OK(r.t, err)
	check.Equal(r.t, got, values(r.base(), r.end()))
	if r.end() > 0 {
		check.Equal(r.t, string(r.Note("last")), fmt.Sprint(r.end()))
	}
}
