// Package targetqueue decides what one target is sent next.
//
// A [Queue] is a state machine with no I/O, clock, goroutine or lock. Its caller reports what
// happened and does what the queue asks, so a test can drive it one step at a time.
//
// The queue only joins, cuts and drops spans, and hands out one only if [span.Judge] says that it
// fits. Whatever it drops leaves a gap, and every gap starts a recovery. So a slow target is
// simply one that recovers.
package targetqueue

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/logplayer/logplayer/span"
)

// State is where a queue takes its spans from.
type State uint8

const (
	// Suspended has no connection and holds nothing.
	Suspended State = iota
	// Normal sends live spans.
	Normal
	// RecoveryFetching sends what recovery pushes, and keeps live spans for later.
	RecoveryFetching
	// FetchingCompleted sends the rest of what recovery pushed.
	FetchingCompleted
)

func (s State) String() string {
	return [...]string{"suspended", "normal", "recovery fetching", "fetching completed"}[s]
}

// Options configure a Queue. Sizes are in bytes, and each has a default.
type Options struct {
	// Start is where the first live span will begin.
	Start span.Position
	// Live bounds the live spans that wait.
	Live int
	// ReadAhead is how much recovery may push before it must wait.
	ReadAhead int
	// Window is how much may be in flight before the queue waits for an answer.
	Window int
	// Flights is the same as a number of spans, however small they are.
	Flights int
	// Message is the size up to which waiting spans are joined.
	Message int

	// Used counts the bytes of all queues that share it. Once it passes Total, a queue takes no
	// more than its Share, so that stuck targets cannot crowd out the others.
	Used         *atomic.Int64
	Total, Share int
}

// A Queue holds one target's spans.
type Queue struct {
	opts  Options
	state State
	// term changes whenever a recovery is started or given up. Pushes of another term are dropped.
	term uint64

	// stored is the target's position as last checked against the log.
	stored span.Position
	// sent is where the next span must begin. stored.Index() <= sent.Index().
	sent span.Position
	// head is the end of the newest live span, kept or not. Nothing later is known to be missing.
	head span.Position

	// catchup goes out before live. Outside RecoveryFetching, the first span of the two fits sent.
	catchup, live list
	// missing is the latest recovery, which has pushed everything up to fetched.
	missing Range
	fetched uint64

	// flights are sent and unanswered. Their numbers are consecutive and end at number.
	flights     []flight
	flightBytes int
	number      uint64
}

type flight struct {
	from, to span.Position
	size     int
}

// A Range is what recovery must read: the entries after a position, up to an index.
type Range struct {
	Term  uint64
	After span.Position
	To    uint64
}

// New returns a suspended queue.
func New(opts Options) *Queue {
	opts.Live = cmp.Or(opts.Live, 8<<20)
	opts.ReadAhead = cmp.Or(opts.ReadAhead, 2<<20)
	opts.Window = cmp.Or(opts.Window, 8<<20)
	opts.Flights = cmp.Or(opts.Flights, 1024)
	opts.Message = cmp.Or(opts.Message, 512<<10)
	opts.Total = cmp.Or(opts.Total, opts.Live+opts.ReadAhead)
	opts.Used = cmp.Or(opts.Used, new(atomic.Int64))
	return &Queue{opts: opts, head: opts.Start, catchup: list{used: opts.Used}, live: list{used: opts.Used}}
}

// Resume starts a connection to a target whose position has been checked.
func (q *Queue) Resume(stored span.Position) {
	q.restart(stored)
	q.settle()
}

// Suspend ends a connection, and drops every span.
func (q *Queue) Suspend() {
	q.restart(q.stored)
	q.live.drop(len(q.live.spans))
	q.state = Suspended
}

// Push offers a span from the fetcher. It is dropped if the queue is suspended or full.
func (q *Queue) Push(s span.Span) {
	q.head = s.To()
	if size := sizeOf(s); q.state != Suspended && q.live.bytes+size <= q.opts.Live && q.withinTotal(size) {
		q.live.add(s)
	}
	q.settle()
}

// Missing returns the range that recovery should be reading, if any.
func (q *Queue) Missing() (Range, bool) { return q.missing, q.state == RecoveryFetching }

// WantsRecovered reports whether recovery may read another span. An empty queue may always take one.
func (q *Queue) WantsRecovered() bool {
	return q.catchup.bytes == 0 || q.catchup.bytes < q.opts.ReadAhead && q.withinTotal(0)
}

// PushRecovered offers the next span of a Range. It is dropped if that range was given up.
func (q *Queue) PushRecovered(term uint64, s span.Span) {
	if term != q.term || q.state != RecoveryFetching {
		return
	}
	q.catchup.add(s)
	q.fetched = s.To().Index()
	if q.fetched >= q.missing.To {
		q.state = FetchingCompleted
	}
	q.settle()
}

// SetWindow changes Options.Window.
func (q *Queue) SetWindow(bytes int) { q.opts.Window = bytes }

// SetShare changes Options.Share.
func (q *Queue) SetShare(bytes int) { q.opts.Share = bytes }

// Ready reports whether Next has a span.
func (q *Queue) Ready() bool {
	return q.front() != nil && len(q.flights) < q.opts.Flights && q.flightBytes < q.opts.Window
}

// Next returns a span to send now, and the number that its answer will carry.
func (q *Queue) Next() (number uint64, s span.Span, ok bool) {
	if !q.Ready() {
		return 0, span.Span{}, false
	}
	s = q.front().take(q.opts.Message)
	q.sent = s.To()
	q.flights = append(q.flights, flight{s.From(), s.To(), sizeOf(s)})
	q.flightBytes += sizeOf(s)
	q.number++
	q.settle()
	return q.number, s, true
}

// IsOnLog reports whether a position is known to be on the log, because the run of the log that
// wrote it also wrote something later that was read. Any other must be checked before Answer.
func (q *Queue) IsOnLog(pos span.Position) bool {
	for _, known := range [...]span.Position{q.sent, q.head} {
		if pos == span.NewPosition(known.LogID(), known.Timeline(), pos.Index(), known.Selector()) &&
			q.stored.Index() <= pos.Index() && pos.Index() <= known.Index() {
			return true
		}
	}
	return pos == q.stored
}

// Errors in a target's answer, after which its connection should end.
var (
	ErrUnasked = errors.New("the store answered a span that it was not sent")
	ErrIgnored = errors.New("the store did not apply a span that goes on from its position")
)

// Answer takes the target's checked position after it has dealt with the spans up to number. A
// number of 0 is for a position that a probe read.
func (q *Queue) Answer(number uint64, pos span.Position) error {
	if number > q.number {
		return ErrUnasked
	}
	// Flights from before a restart are forgotten, and their answers count as probes.
	if unanswered := q.number - number; unanswered < uint64(len(q.flights)) {
		answered := q.flights[:uint64(len(q.flights))-unanswered]
		if pos == answered[0].from {
			return ErrIgnored
		}
		if pos.Index() < answered[len(answered)-1].to.Index() {
			q.Resume(pos) // refused: the store is elsewhere, so go on from there
			return nil
		}
		for _, f := range answered {
			q.flightBytes -= f.size
		}
		q.flights = q.flights[:copy(q.flights, q.flights[len(answered):])]
	}
	if pos.Index() > q.stored.Index() {
		q.stored = pos
	}
	if pos.Index() > q.sent.Index() { // another player is ahead
		q.sent = pos
	}
	q.settle()
	return nil
}

// Status is a queue at one moment.
type Status struct {
	State State
	// Stored is the target's position as last checked.
	Stored span.Position
	// Pending means that the target lacks something that the fetcher has passed.
	Pending bool
	// Recovering means that the target has not committed all of the last range that was missing.
	Recovering bool
	// Drained means that nothing is in flight or ready to send.
	Drained bool
}

// Status returns the queue's state.
func (q *Queue) Status() Status {
	index := q.stored.Index()
	return Status{
		State: q.state, Stored: q.stored,
		Pending: index < q.head.Index(), Recovering: index < q.missing.To, Drained: len(q.flights) == 0 && q.front() == nil,
	}
}

// restart forgets what was sent, and goes on from pos.
func (q *Queue) restart(pos span.Position) {
	q.stored, q.sent = pos, pos
	q.flights, q.flightBytes = q.flights[:0], 0
	q.endRecovery()
}

func (q *Queue) startRecovery(to uint64) {
	q.term++
	q.state, q.missing, q.fetched = RecoveryFetching, Range{q.term, q.sent, to}, q.sent.Index()
}

func (q *Queue) endRecovery() {
	q.term++
	q.state = Normal
	q.catchup.drop(len(q.catchup.spans))
}

// front returns the list that the next span comes from, or nil if none is ready.
func (q *Queue) front() *list {
	switch {
	case len(q.catchup.spans) > 0:
		return &q.catchup
	case q.state == Normal && len(q.live.spans) > 0:
		return &q.live
	}
	return nil
}

// settle drops and cuts spans until the first fits, and starts recovery if there is a gap. It
// follows every change, so recovery never waits for new traffic.
func (q *Queue) settle() {
	for q.step() {
	}
}

func (q *Queue) step() (again bool) {
	front := q.front()
	if front == nil {
		switch {
		case q.state == FetchingCompleted, q.state == RecoveryFetching && q.sent.Index() > q.fetched:
			q.endRecovery()
			return true
		case q.state == Normal && q.sent.Index() < q.head.Index():
			q.startRecovery(q.head.Index())
		}
		return false
	}
	switch rest, verdict := span.Judge(front.spans[0], q.sent); {
	case verdict == span.Fits:
		front.replaceFirst(rest)
		return false
	case verdict != span.Gap:
		// A foreign span leaves a gap too. Recovery reads from sent itself, so the log decides.
		front.drop(1)
	case front == &q.catchup:
		q.endRecovery()
	default:
		q.startRecovery(front.spans[0].From().Index())
	}
	return true
}

func (q *Queue) withinTotal(more int) bool {
	return int(q.opts.Used.Load())+more <= q.opts.Total || q.live.bytes+q.catchup.bytes+more <= q.opts.Share
}
