package embedded

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

const (
	// holdPrefix starts the key of each hold's note.
	holdPrefix = "hold/"
	maxHolds   = 10_000
	// fullWait is how long an append waits at a full log for the oldest hold to move.
	fullWait = 10 * time.Second
)

// SetHolds implements txlog.Log. A hold may move back, as when its store was restored, but not
// past the base.
func (s *Log) SetHolds(_ context.Context, holds []txlog.Hold) error {
	s.holdsMu.Lock()
	defer s.holdsMu.Unlock()
	base := s.log.Info().Base
	next := maps.Clone(s.holds)
	var notes []wal.Note
	for _, h := range holds {
		if err := limit.CheckName("hold", h.Name); err != nil {
			return rpc.Invalid(err)
		}
		old, exists := next[h.Name]
		index := max(h.At.Index(), base.Index())
		at, _ := s.log.At(index)
		switch {
		case h.Release && exists:
			delete(next, h.Name)
			notes = append(notes, wal.Note{Key: holdPrefix + h.Name})
		case h.Release, h.At.IsEmpty() && exists:
		case !h.At.IsEmpty() && (h.At.LogID() != base.LogID() || h.At.Index() == index && h.At.Under(0) != at):
			return fmt.Errorf("hold %q at %v: %w", h.Name, h.At, wal.ErrNotOnLog)
		case !exists || index != old:
			next[h.Name] = index
			notes = append(notes, wal.Note{Key: holdPrefix + h.Name, Value: binary.BigEndian.AppendUint64(nil, index)})
		}
	}
	if len(next) > maxHolds {
		return rpc.Exhausted(fmt.Errorf("the log has reached its limit of %d holds", maxHolds))
	}
	if len(notes) == 0 {
		return nil
	}
	if err := s.Commit(notes...); err != nil {
		return err
	}
	s.holds = next
	s.holdsMoved.Broadcast()
	return nil
}

// AwaitHolds returns once those that count have reached an index. Meanwhile the log tells players that
// it wants them at its end, so that they move their holds at once.
func (s *Log) AwaitHolds(ctx context.Context, index uint64, counts func(name string) bool) error {
	s.holdsMu.Lock()
	defer s.holdsMu.Unlock()
	s.awaiting.Add(1)
	defer s.awaiting.Add(-1)
	var behind string
	err := s.holdsMoved.Wait(ctx, &s.holdsMu, func() bool {
		for name, held := range s.holds {
			behind = name
			if held < index && counts(name) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return fmt.Errorf("the hold %q is before index %d: %w", behind, index, err)
	}
	return nil
}

// Holds returns the index of each hold. The map must not be changed.
func (s *Log) Holds() map[string]uint64 {
	s.holdsMu.Lock()
	defer s.holdsMu.Unlock()
	return s.holds
}

// HeldBytes returns how much of the log a hold at an index keeps.
func (s *Log) HeldBytes(index uint64) int64 { return s.log.HeldBytes(index) }

// Full reports whether an append has found no room, and the oldest hold has not moved since.
func (s *Log) Full() bool {
	s.holdsMu.Lock()
	defer s.holdsMu.Unlock()
	return s.fullAt != nil && *s.fullAt == s.held()
}

// MaxBytes returns the size at which the log is full.
func (s *Log) MaxBytes() int64 { return s.opts.MaxBytes }

func (s *Log) loadHolds() error {
	for key, value := range s.log.Notes() {
		if name, ok := strings.CutPrefix(key, holdPrefix); ok && len(value) != 8 {
			return fmt.Errorf("the log's note %q is not an index", key)
		} else if ok {
			s.holds[name] = binary.BigEndian.Uint64(value)
		}
	}
	return nil
}

// held returns the lowest hold. It needs holdsMu.
func (s *Log) held() uint64 {
	held := uint64(math.MaxUint64)
	for _, index := range s.holds {
		held = min(held, index)
	}
	return held
}

func (s *Log) trim(room int64) error {
	s.holdsMu.Lock()
	defer s.holdsMu.Unlock()
	return s.log.Trim(s.held(), room)
}

// CheckSize leaves it to WithRoom, which knows the checkpoint too.
func (*Log) CheckSize(span.Transaction) error { return nil }

// WithRoom calls add, and again after trimming if the log is full.
func (s *Log) WithRoom(batch rpc.Batch, add func() error) error {
	size := int64(0)
	for _, t := range batch.Transactions {
		size += int64(t.Size()) + writer.EntryOverhead
	}
	if size > s.opts.MaxBytes/2 {
		return rpc.Invalid(fmt.Errorf("transaction %d has %s, over half of log.max_bytes, which is %s",
			batch.First, limit.Size(size), limit.Size(s.opts.MaxBytes)))
	}
	if err := add(); !errors.Is(err, wal.ErrFull) {
		return err
	}
	if err := s.Commit(); err != nil { // only what is written can be trimmed
		return err
	}
	if err := s.trim(size); err != nil {
		return err
	}
	return add()
}

// UntilRoom calls try until the log is not full. It gives up once neither the oldest hold nor
// the base has moved for fullWait.
func (s *Log) UntilRoom(ctx context.Context, try func() error) error {
	err := try()
	for errors.Is(err, wal.ErrFull) {
		s.holdsMu.Lock()
		held, base := s.held(), s.log.Info().Base
		s.fullAt = &held
		s.holdsMu.Unlock()
		err = try()
		if errors.Is(err, wal.ErrFull) {
			if err := s.awaitMove(ctx, func() bool { return s.held() != held || s.log.Info().Base != base }); err != nil {
				return err
			}
		}
	}
	return err
}

func (s *Log) awaitMove(ctx context.Context, moved func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, fullWait, wal.ErrFull)
	defer cancel()
	s.holdsMu.Lock()
	defer s.holdsMu.Unlock()
	if err := s.holdsMoved.Wait(ctx, &s.holdsMu, moved); !errors.Is(err, wal.ErrFull) {
		return err
	}
	held := s.held()
	var holders []string
	last := "NAME"
	for _, name := range slices.Sorted(maps.Keys(s.holds)) {
		if s.holds[name] == held && len(holders) < 10 {
			holders, last = append(holders, fmt.Sprintf("%q at index %d", name, held)), name
		}
	}
	return problem.Errorf("%w at its limit of %s, and is held by %s", wal.ErrFull, limit.Size(s.opts.MaxBytes), cmp.Or(strings.Join(holders, ", "), "nobody")).
		Fix("Let that catch up, raise log.max_bytes, or let go of its hold: logplayer target forget %s", words.Arg(last))
}
