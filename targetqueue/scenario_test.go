package targetqueue_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/targetqueue"
)

// Each file in testdata is a story of one queue that starts at index 10 and has room for two live
// spans. A line is an event, an arrow, and what the queue then does:
//
//	resume POS, suspend, push FROM TO, recovered TERM FROM TO, answer NUMBER POS
//	hold and release stop and start the sender
func TestScenarios(t *testing.T) {
	for _, path := range check.Must(filepath.Glob("testdata/*.txt")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			s := scenario{queue: targetqueue.New(targetqueue.Options{Start: spantest.At(10), Live: 450})}
			for i, line := range strings.Split(string(check.Must(os.ReadFile(path))), "\n") {
				if event, want, ok := strings.Cut(line, "->"); ok {
					if got := s.step(event); got != strings.TrimSpace(want) {
						t.Fatalf("line %d: %s-> %s", i+1, event, got)
					}
				}
			}
		})
	}
}

type scenario struct {
	queue *targetqueue.Queue
	held  bool
}

func (s *scenario) step(event string) string {
	var name string
	var a, b, c uint64
	_, _ = fmt.Sscan(event, &name, &a, &b, &c) // events have fewer numbers
	switch q := s.queue; name {
	case "resume":
		q.Resume(spantest.At(a))
	case "suspend":
		q.Suspend()
	case "push":
		q.Push(spantest.Counting(a, b))
	case "recovered":
		q.PushRecovered(a, spantest.Counting(b, c))
	case "answer":
		if err := q.Answer(a, spantest.At(b)); err != nil {
			return err.Error()
		}
	case "hold", "release":
		s.held = name == "hold"
	default:
		return "unknown event"
	}
	var outcome []string
	for !s.held && s.queue.Ready() {
		number, sent, _ := s.queue.Next()
		outcome = append(outcome, fmt.Sprintf("send #%d %v", number, sent))
	}
	state := s.queue.Status().State.String()
	if missing, ok := s.queue.Missing(); ok {
		state += fmt.Sprintf(" (%d,%d] in term %d", missing.After.Index(), missing.To, missing.Term)
	}
	return strings.Join(append(outcome, state), "; ")
}
