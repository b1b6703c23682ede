// Package fetcher follows the log's durable end, and hands each target its part of what arrives.
//
// The fetcher never waits for a target and knows nothing of where one stands. Its cost for an
// entry grows with the targets that the entry touches, not with those configured.
package fetcher

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/row/route"
	"github.com/logplayer/logplayer/span"
)

// A Log yields touching spans after a position, with the mutations that any selector takes.
type Log interface {
	Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error]
}

// Options configure a Fetcher.
type Options struct {
	Log Log
	// Start is where to begin: the log's end. What lies before it is left to recovery.
	Start span.Position
	// Filter asks the log to leave out what no target takes, which pays when it is far away.
	Filter bool
	// Untaken, if set, is told of tables that arrive and may be no target's. It must not block.
	Untaken func(table string)
}

// A Fetcher serves one connection to the log.
type Fetcher struct {
	opts Options

	mu    sync.Mutex
	moved notify.Cond
	at    span.Position // every lane has been handed all of its mutations up to here

	added  int
	laneOf map[int]*lane // by target
	whole  *lane         // the lane that takes the whole log, if any
	lanes  []*lane       // the others
	// splitter lists the selectors of lanes, in their order. It is nil after a change of them.
	splitter *route.Splitter
	// restartRead ends a filtered read, which knows nothing of lanes that came after it began.
	restartRead context.CancelFunc
}

// A lane is the targets that share a selector, and so share their spans.
type lane struct {
	selector    span.Selector
	fingerprint uint64
	targets     []target
	last        span.Position // the end of the last span handed out
}

type target struct {
	id   int
	push func(span.Span)
}

// New returns a fetcher that has no targets and has not begun to read.
func New(opts Options) *Fetcher {
	return &Fetcher{opts: opts, at: opts.Start, laneOf: map[int]*lane{}, restartRead: func() {}}
}

// Add registers a target, whose push is then called with touching spans from the returned position on. Targets
// are numbered from 0. Push must not block or call the fetcher.
func (f *Fetcher) Add(selector span.Selector, push func(span.Span)) (id int, start span.Position) {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.lane(selector)
	id, f.added = f.added, f.added+1
	l.targets, f.laneOf[id] = append(l.targets, target{id, push}), l
	return id, l.last
}

func (f *Fetcher) lane(selector span.Selector) *lane {
	fingerprint := selector.Fingerprint()
	if i := slices.IndexFunc(f.lanes, func(l *lane) bool { return l.fingerprint == fingerprint }); i >= 0 {
		return f.lanes[i]
	} else if fingerprint == 0 && f.whole != nil {
		return f.whole
	}
	l := &lane{selector: selector, fingerprint: fingerprint, last: f.at.Under(fingerprint)}
	if fingerprint == 0 {
		f.whole = l
	} else {
		f.lanes, f.splitter = append(f.lanes, l), nil
	}
	f.restartRead()
	return l
}

// Remove unregisters a target.
func (f *Fetcher) Remove(id int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.laneOf[id]
	delete(f.laneOf, id)
	l.targets = slices.DeleteFunc(l.targets, func(t target) bool { return t.id == id })
	if len(l.targets) > 0 {
		return
	}
	if l == f.whole {
		f.whole = nil
	} else {
		f.lanes, f.splitter = slices.DeleteFunc(f.lanes, func(other *lane) bool { return other == l }), nil
	}
	f.restartRead()
}

// Run follows the log until that fails or ctx ends.
func (f *Fetcher) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := f.follow(ctx); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// follow returns nil if the read was cancelled.
func (f *Fetcher) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var selectors []span.Selector
	f.mu.Lock()
	start := f.at
	if f.opts.Filter {
		f.restartRead = cancel
		if f.whole == nil {
			selectors = f.selectors()
		}
	}
	f.mu.Unlock()
	for s, err := range f.opts.Log.Read(ctx, start, math.MaxUint64, selectors) {
		f.mu.Lock()
		cancelled := ctx.Err() != nil
		if !cancelled && err == nil {
			f.dispatch(s)
		}
		f.mu.Unlock()
		if cancelled {
			return nil
		} else if err != nil {
			return err
		}
	}
	return errors.New("the log stopped without a reason")
}

// Mark hands a target a progress marker up to the fetcher's index, unless its last span ends there.
func (f *Fetcher) Mark(id int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.laneOf[id]; l != nil && l.last.Index() < f.at.Index() {
		l.push(new(span.Builder).Span(l.last, f.at.Under(l.fingerprint)))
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

// The methods below need mu.

func (f *Fetcher) selectors() (selectors []span.Selector) {
	for _, l := range f.lanes {
		selectors = append(selectors, l.selector)
	}
	return selectors
}

func (f *Fetcher) dispatch(s span.Span) {
	defer f.moved.Broadcast()
	f.at = s.To()
	if f.whole != nil {
		f.whole.push(s)
	}
	if len(f.lanes) == 0 {
		return
	}
	if f.splitter == nil {
		f.splitter = route.NewSplitter(f.selectors())
		f.splitter.OnUntaken(f.opts.Untaken)
	}
	for _, i := range f.splitter.Split(s) {
		// The lane's last span may lie far back. The fetcher has read all that came between, and
		// none of it was the lane's.
		l := f.lanes[i]
		l.push(f.splitter.Take(i, s, l.last, f.at.Under(l.fingerprint)))
	}
}

func (l *lane) push(s span.Span) {
	l.last = s.To()
	for _, t := range l.targets {
		t.push(s)
	}
}
