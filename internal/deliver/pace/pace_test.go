package pace_test

import (
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/deliver/pace"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

const (
	spanBytes = 256 << 10
	flood     = 1 << 20 // spans
)

// A store commits all that it was sent during its last commit.
type store struct {
	*pace.Window
	now                       time.Time
	sent, committing, settled uint64
}

// run returns the longest of the last commits. With limit, only so many spans come per commit.
func (s *store) run(fixed, perMiB time.Duration, limit int) (longest time.Duration) {
	for commit := range 60 {
		for n := 0; n < limit && int(s.sent-s.settled)*spanBytes < s.Bytes(); n++ {
			s.sent++
			s.Sent(s.sent, spanBytes, s.now)
		}
		if s.committing == s.settled && s.sent > s.settled {
			s.committing++ // an idle store starts on the first span
		}
		took := fixed + perMiB*time.Duration(s.committing-s.settled)/4
		s.now = s.now.Add(took)
		s.Answered(s.committing, s.now)
		s.settled, s.committing = s.committing, s.sent
		if commit >= 40 {
			longest = max(longest, took)
		}
	}
	return longest
}

func TestWindowFollowsTheStoreAndTheLoad(t *testing.T) {
	s := &store{Window: pace.New(), now: time.Unix(1, 0)}
	s.run(50*time.Millisecond, time.Millisecond, 1)
	check.Equal(t, s.Bytes(), pace.MinWindow) // it is never full

	s.run(50*time.Millisecond, time.Millisecond, flood)
	check.Equal(t, s.Bytes(), pace.MaxWindow)

	s.run(100*time.Microsecond, 0, 1) // a quiet spell shows that commits have become cheap
	if longest := s.run(100*time.Microsecond, 10*time.Millisecond, flood); longest > 200*time.Millisecond {
		t.Fatalf("with cheap commits, one takes %v in a window of %d", longest, s.Bytes())
	}
	s.run(500*time.Millisecond, time.Millisecond, flood)
	check.Equal(t, s.Bytes(), pace.MaxWindow)

	if longest := s.run(500*time.Millisecond, time.Second, flood); longest > 7*time.Second {
		t.Fatalf("with costly data, a commit takes %v in a window of %d", longest, s.Bytes())
	}
}

func TestOneQuickAnswerDoesNotPinTheWindow(t *testing.T) {
	s := &store{Window: pace.New(), now: time.Unix(1, 0)}
	s.run(200*time.Microsecond, 0, 1)
	s.run(50*time.Millisecond, 8*time.Millisecond, flood)
	check.Equal(t, s.Bytes(), pace.MaxWindow)
}
