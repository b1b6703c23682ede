// Package pace sizes the bytes in flight to one target, and so the groups that its store commits.
//
// A larger window spreads a commit's fixed cost over more data. It also takes more of the store's
// memory, and is more to redo after a failure. So the window grows only until the fixed cost is a
// small share of the time that a span is in flight.
package pace

import "time"

// The bounds of a window.
const (
	MinWindow = 1 << 20
	MaxWindow = 64 << 20
)

// A Window is for one connection. It has no clock or lock of its own.
type Window struct {
	bytes int
	// fixed is the shortest time that a span has been in flight: a round trip and a commit with little in it. It
	// starts at zero, since a large first span would overstate it. It is measured afresh whenever
	// even the smallest window is too slow.
	fixed time.Duration

	flights  []flight
	inFlight int
	// Only flights numbered past changed show what the present size does.
	changed, last uint64
}

type flight struct {
	number uint64
	size   int
	sent   time.Time
	filled bool // it used up the window
}

// New returns the smallest window.
func New() *Window { return &Window{bytes: MinWindow} }

// Bytes returns how much may be in flight.
func (w *Window) Bytes() int { return w.bytes }

// Sent records that a span is in flight.
func (w *Window) Sent(number uint64, size int, now time.Time) {
	w.inFlight, w.last = w.inFlight+size, number
	w.flights = append(w.flights, flight{number, size, now, w.inFlight >= w.bytes})
}

// Answered records that the store has answered the spans up to the number.
func (w *Window) Answered(number uint64, now time.Time) {
	n := 0
	for ; n < len(w.flights) && w.flights[n].number <= number; n++ {
		f := w.flights[n]
		w.inFlight -= f.size
		took := now.Sub(f.sent)
		w.fixed = min(w.fixed, took)
		if f.number > w.changed {
			w.adapt(took, f.filled)
		}
	}
	w.flights = w.flights[:copy(w.flights, w.flights[n:])]
}

func (w *Window) adapt(took time.Duration, filled bool) {
	switch aim := w.aim(); {
	case w.bytes == MinWindow && (took > 3*aim || took >= aim && filled):
		w.fixed = took
	case took > 3*aim:
		w.bytes, w.changed = w.bytes/2, w.last
	case took < aim && filled && w.bytes < MaxWindow:
		w.bytes, w.changed = w.bytes*2, w.last
		if took < aim/4 && w.bytes < MaxWindow {
			w.bytes *= 2
		}
	}
}

// aim is how long a span should be in flight under load. A span waits for two commits, its own and the one
// before, so at twenty times the fixed cost, that cost is a tenth of the time. Below 40 ms the scheduler's noise
// would decide the size. Above a second a failure would redo too much, unless commits take that long anyway.
func (w *Window) aim() time.Duration {
	return max(min(20*w.fixed, time.Second), 4*w.fixed, 40*time.Millisecond)
}
