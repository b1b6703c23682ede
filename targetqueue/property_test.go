package targetqueue_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A world is one queue between a log and a shard that has no judge, so that it relies on the
// queue's cutting alone.
type world struct {
	t       *testing.T
	random  *rand.Rand
	queue   *targetqueue.Queue
	end     uint64 // of the log
	stored  uint64
	reading targetqueue.Range
	sent    []message
	answers []message
}

type message struct {
	number uint64
	span   span.Span
	pos    uint64
}

func (w *world) push() {
	from := w.end
	w.end += 1 + w.random.Uint64N(3)
	w.queue.Push(spantest.Counting(from, w.end))
}

func (w *world) recover() {
	if missing, ok := w.queue.Missing(); ok && missing.Term != w.reading.Term && w.random.IntN(2) == 0 {
		w.reading = missing
	}
	if at := w.reading.After.Index(); at < w.reading.To && w.queue.WantsRecovered() {
		s := spantest.Counting(at, min(at+1+w.random.Uint64N(3), w.reading.To))
		w.queue.PushRecovered(w.reading.Term, s)
		w.reading.After = s.To()
	}
}

func (w *world) send() {
	if number, s, ok := w.queue.Next(); ok {
		check.Equal(w.t, s.Bytes(), spantest.Counting(s.From().Index(), s.To().Index()).Bytes())
		w.sent = append(w.sent, message{number: number, span: s})
	}
}

func (w *world) apply() {
	if len(w.sent) > 0 {
		if s := w.sent[0].span; s.From().Index() == w.stored {
			w.stored = s.To().Index()
		}
		w.sent, w.answers = w.sent[1:], append(w.answers, message{number: w.sent[0].number, pos: w.stored})
	}
}

func (w *world) answer() {
	if n := w.random.IntN(len(w.answers) + 1); n > 0 { // answers are cumulative
		a := w.answers[n-1]
		w.answers = w.answers[n:]
		if w.queue.Answer(a.number, spantest.At(a.pos)) != nil {
			w.reconnect()
		}
	}
}

func (w *world) reconnect() {
	w.queue.Suspend()
	w.sent, w.answers = nil, nil
	w.queue.Resume(spantest.At(w.stored))
}

func TestUnderAnyScheduleTheQueueIsBoundedAndCatchesUp(t *testing.T) {
	const live, readAhead, oneSpan = 600, 300, 128 + 3*40
	for seed := range uint64(500) {
		var used atomic.Int64
		w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), queue: targetqueue.New(targetqueue.Options{
			Start: spantest.At(0), Live: live, ReadAhead: readAhead, Window: 500, Message: 400, Used: &used,
		})}
		w.reconnect()
		work := []func(){w.recover, w.send, w.apply, w.answer}
		twin := func() { w.stored += w.random.Uint64N(w.end - w.stored + 1) }
		restore := func() { w.stored = w.random.Uint64N(w.stored + 1); w.reconnect() }
		faults := []func(){twin, restore, w.reconnect}
		for range 300 {
			switch n := w.random.IntN(100); {
			case n < 3:
				faults[n]()
			case n < 30:
				w.push()
			default:
				work[n%len(work)]()
			}
			if used.Load() > live+readAhead+oneSpan {
				t.Fatalf("seed %d: the queue holds %d bytes", seed, used.Load())
			}
		}
		for steps := 0; w.queue.Status().Pending; steps++ {
			work[steps%len(work)]()
			if steps > 10_000 {
				t.Fatalf("seed %d: stuck at %d of %d in %+v", seed, w.stored, w.end, w.queue.Status())
			}
		}
		check.Equal(t, w.stored, w.end)
		w.queue.Suspend()
		check.Equal(t, used.Load(), 0)
	}
}

func TestStuckQueuesLeaveOthersTheirShare(t *testing.T) {
	var used atomic.Int64
	newQueue := func() *targetqueue.Queue {
		q := targetqueue.New(targetqueue.Options{Start: spantest.At(0), Used: &used, Total: 2000, Share: 400})
		q.Resume(spantest.At(0))
		return q
	}
	for range 4 {
		stuck := newQueue()
		for index := range uint64(100) {
			stuck.Push(spantest.Counting(index, index+1))
		}
	}
	if used.Load() > 2000+4*400 {
		t.Fatalf("the queues hold %d bytes", used.Load())
	}
	healthy := newQueue()
	healthy.Push(spantest.Counting(0, 1))
	check.Equal(t, healthy.Ready(), true)
}

func TestQueueVouchesOnlyForTheHistoryThatItHasSeen(t *testing.T) {
	q := targetqueue.New(targetqueue.Options{Start: spantest.At(10)})
	q.Resume(spantest.At(4))
	for pos, want := range map[span.Position]bool{
		spantest.At(4): true, spantest.At(10): true, spantest.At(3): false, spantest.At(11): false,
		span.NewPosition(1, 2, 7, 0): false, span.NewPosition(2, 1, 7, 0): false, spantest.At(7).Under(1): false,
	} {
		check.Equal(t, q.IsOnLog(pos), want)
	}
}
