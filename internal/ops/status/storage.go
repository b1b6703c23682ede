package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/deliver/player"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Status advises on a hold once it keeps heldShare of the log, or will fill the log within fullWithin.
const (
	heldShare  = 0.75
	fullWithin = time.Hour
)

// storage reports how full the embedded log is, and which holds keep it from being trimmed.
func (m *Monitor) storage(now sample) *pb.Storage {
	s := &pb.Storage{
		Bytes: uint64(m.keeper.Info().Bytes), MaxBytes: uint64(m.keeper.MaxBytes()),
		WrittenBytes: now.counters[writtenCounter], BytesPerSecond: m.trend.rate(now, writtenCounter),
	}
	targets := map[string]player.Status{}
	for _, t := range now.targets {
		targets[t.Name] = t
	}
	for name, index := range m.keeper.Holds() {
		t, isTarget := targets[name]
		if t.Checked && t.Err == nil && !t.Paused {
			index = max(index, t.Index) // the hold follows as soon as room is needed
		}
		s.Holds = append(s.Holds, &pb.HoldStatus{Name: name, Index: index, IsTarget: isTarget})
	}
	slices.SortFunc(s.Holds, func(a, b *pb.HoldStatus) int {
		return cmp.Or(cmp.Compare(a.GetIndex(), b.GetIndex()), strings.Compare(a.GetName(), b.GetName()))
	})
	s.Holds = s.Holds[:min(len(s.Holds), maxListed)]
	if len(s.Holds) == 0 {
		return s
	}
	oldest := s.Holds[0]
	s.HeldBytes = uint64(m.keeper.HeldBytes(oldest.GetIndex()))
	holdProgress := holdCounter(oldest.GetName())
	if oldest.GetIsTarget() {
		holdProgress = targetCounter(oldest.GetName())
	}
	if targets[oldest.GetName()].State != player.Live {
		s.SecondsUntilFull = untilFull(s, m.keeper.Full(), m.trend.rate(now, holdProgress), m.trend.rate(now, endCounter))
	}
	if float64(s.GetHeldBytes()) > heldShare*float64(s.GetMaxBytes()) || s.SecondsUntilFull != nil && s.GetSecondsUntilFull() < fullWithin.Seconds() {
		s.Advice = adviseOnHold(oldest)
	}
	return s
}

// untilFull estimates the seconds until the log is full, from the entries per second that the oldest hold releases and
// that arrive. It assumes that both have the same average size.
func untilFull(s *pb.Storage, refusing bool, released, arriving float64) *float64 {
	room := s.GetMaxBytes() - min(s.GetHeldBytes(), s.GetMaxBytes())
	switch {
	case refusing:
		return new(0.0)
	case released >= arriving || s.GetBytesPerSecond() == 0:
		return nil
	}
	return new(float64(room) / (s.GetBytesPerSecond() * (1 - released/arriving)))
}

func adviseOnHold(h *pb.HoldStatus) string {
	forget := "logplayer target forget " + words.Arg(h.GetName())
	if h.GetIsTarget() {
		return fmt.Sprintf("Appends stop when the log is full. Get target %s going, raise log.max_bytes and restart, or give up what it lacks: %s",
			h.GetName(), forget)
	}
	return fmt.Sprintf("Appends stop when the log is full. %s is no target of this daemon. If nobody reads under that name any more: %s",
		h.GetName(), forget)
}
