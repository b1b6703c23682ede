//go:build tla

package tla

import (
	"cmp"
	"context"
	"iter"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/recovery"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// A feed wires a real queue, recovery and committer together as internal/deliver/player does, with a
// step of the schedule where that has a goroutine or a timer.
type feed struct {
	*world
	run      *run
	target   *target
	place    int
	queue    *targetqueue.Queue
	head     span.Position
	checked  bool
	rejected uint64 // the entry that the store last rejected

	read *span.Position // read from the store and not yet checked
	conn *connection
}

type connection struct {
	// Each has a committer of its own, whose remembered position the other player makes stale.
	committer  apply.Committer
	inbox      []span.Span
	numbers    []uint64
	answers    []connector.Answer
	recovering coroutine
	reading    *targetqueue.Range
}

func (f *feed) offerSteps(faulty bool) {
	c, stored := f.conn, f.queue.Status().Stored
	f.offer(3, f.head.Index() < f.run.fetcher.Index(), f.mark)
	f.offer(6, faulty && f.target.name == holding && f.checked && max(stored.Index(), f.base()) != f.hold && !f.unsynced(), f.moveHold)
	f.offer(1, faulty && (c != nil || f.read != nil), func() { f.close(); f.noteStep("LoseConnection") })
	if f.moving() {
		return
	}
	f.offerMoves(faulty && f.operated)
	if c == nil {
		// A halted target is tried for ever, but seldom.
		f.offer(20, f.read == nil && f.onLog(f.target.store.pos) && !f.rejectsNext(), f.readPosition)
		f.offer(3, f.read == nil && faulty, f.readPosition)
		f.offer(20, f.read != nil, f.connect)
		return
	}
	_, missing := f.queue.Missing()
	f.offer(20, missing && c.reading == nil, func() { c.recovering.step() })
	f.offer(15, c.reading != nil && (!f.wants(c.reading.Term) || f.queue.WantsRecovered()), f.recover)
	f.offer(30, f.queue.Ready(), f.send)
	f.offer(15, len(c.inbox) > 0, f.commit)
	f.offer(20, len(c.answers) > 0, f.receive)
	f.offer(3, f.target.store.pos != stored, f.probe)
}

func (f *feed) seen() record {
	status := f.queue.Status()
	missing := tuple{}
	if r, ok := f.queue.Missing(); ok {
		missing = tuple{r.Term, f.position(r.After), r.To}
	}
	return record{"player": f.run.name, "target": f.target.name, "queue": tuple{
		status.State.String(), f.position(status.Stored), f.position(f.head), status.Pending, f.queue.Ready(), missing,
	}}
}

func (f *feed) noteStep(action string, args ...any) { f.noteWith(record{}, action, args...) }

func (f *feed) noteWith(seen record, action string, args ...any) {
	seen["feeds"] = tuple{f.seen()}
	f.note(action, append(tuple{f.run.name, f.target.name}, args...), seen)
}

func (f *feed) push(s span.Span) {
	f.head = s.To()
	f.queue.Push(s)
}

func (f *feed) mark() {
	f.run.fetcher.Mark(f.place)
	f.noteStep("Mark")
}

func (f *feed) moveHold() {
	at := cmp.Or(f.queue.Status().Stored, f.log.Info().Base)
	if f.log.SetHolds(f.t.Context(), []txlog.Hold{{Name: holding, At: at}}) == nil {
		f.hold = max(at.Index(), f.base())
		f.noteStep("MoveHold")
	}
}

func (f *feed) onLog(pos span.Position) bool {
	log, err := f.log.Describe(f.t.Context(), pos.Index())
	must(f.t, err)
	return log.Check(pos, f.target.selector.Fingerprint()) == nil
}

func (f *feed) readPosition() {
	f.read = new(f.target.store.pos)
	f.noteStep("ReadPosition")
}

func (f *feed) connect() {
	pos := *f.read
	f.read, f.checked = nil, f.onLog(pos)
	if f.checked {
		f.queue.Resume(pos)
		f.conn = &connection{committer: apply.Committer{Store: &f.target.store}}
		f.conn.recovering.start(func() error {
			return recovery.New(recovery.Options{Log: f}).Run(f.t.Context(), f.target.selector, f)
		})
	}
	f.noteStep("Connect")
}

func (f *feed) close() {
	if c := f.conn; c != nil {
		c.recovering.stop()
		f.queue.Suspend()
		if len(c.inbox) > 0 {
			f.target.late = c.inbox
		}
	}
	f.read, f.conn = nil, nil
}

func (f *feed) send() {
	number, s, _ := f.queue.Next()
	f.conn.inbox, f.conn.numbers = append(f.conn.inbox, s), append(f.conn.numbers, number)
	f.noteWith(record{"sent": tuple{number, f.position(s.From()), f.position(s.To()), positions(effectsOf(s))}}, "Send")
}

func (f *feed) commit() {
	c := f.conn
	n := f.upTo(0, uint64(len(c.inbox)))
	answer := connector.Answer{Number: c.numbers[n-1]}
	answer.Position, answer.Rejection = f.target.commit(&c.committer, c.inbox[:n])
	c.inbox, c.numbers, c.answers = c.inbox[n:], c.numbers[n:], append(c.answers, answer)
	f.noteWith(record{"store": f.target.seen(), "answer": tuple{answer.Number, f.position(answer.Position), answer.Rejection != nil}}, "Commit", n)
}

func (f *feed) take(number uint64, pos span.Position) {
	if !f.queue.IsOnLog(pos) && !f.onLog(pos) {
		f.checked = false
		f.close()
	} else if f.queue.Answer(number, pos) != nil {
		f.close()
	}
}

func (f *feed) receive() {
	answer := f.conn.answers[0]
	f.conn.answers = f.conn.answers[1:]
	if answer.Rejection == nil {
		f.take(answer.Number, answer.Position)
	} else {
		f.take(0, answer.Position)
		f.close()
		f.rejected = answer.Rejection.Index
	}
	f.noteStep("Receive")
}

func (f *feed) probe() {
	if pos := f.target.store.pos; pos.Index() < f.queue.Status().Stored.Index() {
		f.close()
	} else {
		f.take(0, pos)
	}
	f.noteStep("Probe")
}

func (f *feed) wants(term uint64) bool {
	missing, ok := f.queue.Missing()
	return ok && missing.Term == term
}

func (f *feed) recover() {
	if to := f.conn.reading.To; !f.conn.recovering.step() {
		f.close()
		f.noteStep("Recover", to)
	}
}

// Missing implements recovery.Queue.
func (f *feed) Missing(context.Context) (targetqueue.Range, error) {
	c := f.conn
	c.reading = nil
	if !c.recovering.wait() {
		return targetqueue.Range{}, errStopped
	}
	missing, _ := f.queue.Missing()
	c.reading = &missing
	f.noteStep("BeginRecovery")
	if !c.recovering.wait() {
		return targetqueue.Range{}, errStopped
	}
	return missing, nil
}

// Push implements recovery.Queue.
func (f *feed) Push(_ context.Context, term uint64, s span.Span) (bool, error) {
	f.queue.PushRecovered(term, s)
	f.noteStep("Recover", s.To().Index())
	if !f.wants(term) {
		return false, nil
	}
	if !f.conn.recovering.wait() {
		return false, errStopped
	}
	return true, nil
}

// Read implements recovery.Log.
func (f *feed) Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error] {
	return func(yield func(span.Span, error) bool) {
		for after.Index() < to {
			s, err := f.readSome(ctx, after, to, selectors)
			after = s.To()
			if !yield(s, err) {
				return
			}
		}
	}
}
