// Package fetcher follows the log's durable end, and hands each target its part of what arrives.
//
// The fetcher never waits for a target and knows nothing of where one stands. Its cost for an
// entry grows with the targets that the entry touches, not with those configured.
package fetcher

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/logplayer/logplayer/internal/notify"
	"github.com/logplayer/logplayer/internal/route"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/span"
)

// A Log yields touching spans after a position, with the mutations that any selector takes.
type Log interface {
	Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error]
}

// A Target is handed touching spans, from the fetcher's start on.
type Target struct {
	Selector span.Selector
	// Push must not block or call the fetcher.
	Push func(span.Span)
}

// Options configure a Fetcher.
type Options struct {
	Log Log
	// Start is where to begin: the log's end. What lies before it is left to recovery.
	Start   span.Position
	Targets []Target
	// Filter asks the log to leave out what no target takes, which pays when it is far away.
	Filter bool
}

// A Fetcher serves one connection to the log.
type Fetcher struct {
	opts      Options
	selectors []span.Selector // distinct, and in the order of lanes
	lanes     []*lane
	laneOf    []*lane // by target
	whole     *lane   // the lane that takes the whole log, if any; it is not in lanes

	mu      sync.Mutex
	moved   notify.Cond
	at      span.Position // every lane has been handed all of its mutations up to here
	router  *route.Router
	touched []*lane
}

// A lane is the targets that share a selector, and so share their spans.
type lane struct {
	fingerprint uint64
	pushes      []func(span.Span)
	last        span.Position // the end of the last span handed out
	builder     span.Builder
	touched     bool
}

// New returns a fetcher that has not begun to read.
func New(opts Options) *Fetcher {
	f := &Fetcher{opts: opts, at: opts.Start}
	lanes := map[uint64]*lane{}
	for _, t := range opts.Targets {
		fingerprint := t.Selector.Fingerprint()
		l := lanes[fingerprint]
		if l == nil {
			l = &lane{fingerprint: fingerprint, last: opts.Start.Under(fingerprint)}
			if lanes[fingerprint] = l; fingerprint == 0 {
				f.whole = l
			} else {
				f.lanes, f.selectors = append(f.lanes, l), append(f.selectors, t.Selector)
			}
		}
		l.pushes = append(l.pushes, t.Push)
		f.laneOf = append(f.laneOf, l)
	}
	f.router = route.New(f.selectors)
	return f
}

// Run follows the log until that fails or ctx ends.
func (f *Fetcher) Run(ctx context.Context) error {
	var selectors []span.Selector
	if f.opts.Filter && f.whole == nil {
		selectors = f.selectors
	}
	for s, err := range f.opts.Log.Read(ctx, f.opts.Start, txlog.Follow, selectors) {
		if err != nil {
			return err
		}
		f.dispatch(s)
	}
	return errors.New("the log stopped without a reason")
}

func (f *Fetcher) dispatch(s span.Span) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.at = s.To()
	if f.whole != nil {
		f.whole.push(s)
	}
	if len(f.lanes) > 0 {
		f.split(s)
	}
	for _, l := range f.touched {
		f.flush(l)
	}
	f.touched = f.touched[:0]
	f.moved.Broadcast()
}

func (f *Fetcher) split(s span.Span) {
	for e := range s.Entries() {
		for m := range e.Mutations() {
			for _, i := range f.router.Route(e, m) {
				l := f.lanes[i]
				l.builder.Add(e, m)
				if !l.touched {
					l.touched, f.touched = true, append(f.touched, l)
				}
			}
		}
	}
}

// flush hands a lane everything since its last span. That span may lie far back: the fetcher has
// read all that came between, and none of it was the lane's.
func (f *Fetcher) flush(l *lane) {
	l.touched = false
	l.push(l.builder.Span(l.last, f.at.Under(l.fingerprint)))
}

func (l *lane) push(s span.Span) {
	l.last = s.To()
	for _, push := range l.pushes {
		push(s)
	}
}

// Mark hands a target, given by its place in the options, a progress marker up to the fetcher's
// index, unless its last span ends there.
func (f *Fetcher) Mark(target int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.laneOf[target]; l.last.Index() < f.at.Index() {
		f.flush(l)
	}
}

// Index returns how far the fetcher has dispatched.
func (f *Fetcher) Index() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.at.Index()
}

// Await returns once the fetcher has dispatched the index.
func (f *Fetcher) Await(ctx context.Context, index uint64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.moved.Wait(ctx, &f.mu, func() bool { return f.at.Index() >= index })
}
