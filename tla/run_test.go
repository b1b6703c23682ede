//go:build tla

package tla

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/logplayer/logplayer/fetcher"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
)

// sizes agrees with config/DeliveryTrace.cfg. Each bound holds a span or two.
var sizes = targetqueue.Options{Live: 400, ReadAhead: 250, Window: 300, Message: 330, Total: 1 << 20}

// A coroutine runs code that has a loop of its own, from one pause to the next.
type coroutine struct {
	resume func() (struct{}, bool)
	stop   func()
	pause  func(struct{}) bool
	err    error
}

var errStopped = errors.New("the coroutine was stopped")

func (c *coroutine) start(body func() error) {
	c.resume, c.stop = iter.Pull(func(pause func(struct{}) bool) {
		c.pause = pause
		c.err = body()
	})
	c.step()
}

// step reports whether the code has paused again, rather than returned.
func (c *coroutine) step() bool {
	_, paused := c.resume()
	return paused
}

func (c *coroutine) wait() bool { return c.pause(struct{}{}) }

// A run is one player's real fetcher and queues, from one connection to the log.
type run struct {
	*world
	name     string
	timeline int
	fetcher  *fetcher.Fetcher
	fetching coroutine
	used     atomic.Int64
	feeds    []*feed
}

func newRun(w *world, name string) *run {
	r := &run{world: w, name: name, timeline: w.timeline}
	start := w.log.Info().End
	r.fetcher = fetcher.New(fetcher.Options{Log: r, Start: start})
	for place, t := range w.targets {
		queue := sizes
		queue.Start, queue.Used = start.Under(t.selector.Fingerprint()), &r.used
		f := &feed{world: w, run: r, target: t, place: place, queue: targetqueue.New(queue), head: queue.Start}
		r.feeds = append(r.feeds, f)
		r.fetcher.Add(t.selector, f.push)
	}
	r.fetching.start(func() error { return r.fetcher.Run(w.t.Context()) })
	return r
}

// Read gives the fetcher one span each time that it is resumed.
func (r *run) Read(ctx context.Context, after span.Position, _ uint64, selectors []span.Selector) iter.Seq2[span.Span, error] {
	return func(yield func(span.Span, error) bool) {
		for r.fetching.wait() {
			s, err := r.readSome(ctx, after, r.end(), selectors)
			after = s.To()
			if !yield(s, err) {
				return
			}
		}
	}
}

// readSome reads a few entries. Left to itself, the log would put all that it has in one span.
func (w *world) readSome(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) (span.Span, error) {
	if to <= w.end() {
		to = w.upTo(after.Index(), min(to, after.Index()+2))
	}
	for s, err := range w.log.Read(ctx, after, to, selectors) {
		return s, err
	}
	return span.Span{}, errors.New("the log yielded nothing")
}

func (r *run) offerSteps(faulty bool) {
	broken := r.timeline != r.world.timeline || r.fetcher.Index() < r.base()
	r.offer(4, broken, func() { r.replace("EndRun") })
	r.offer(1, faulty, func() { r.replace("CrashPlayer") })
	r.offer(12, !broken && r.fetcher.Index() < r.end(), r.fetch)
	for _, f := range r.feeds {
		f.offerSteps(faulty)
	}
}

func (r *run) fetch() {
	crowded := r.random.IntN(6) == 0
	if crowded {
		r.used.Add(int64(sizes.Total))
		defer r.used.Add(-int64(sizes.Total))
	}
	if !r.fetching.step() {
		r.t.Fatalf("the fetcher failed: %v", r.fetching.err)
	}
	r.note("Fetch", tuple{r.name, r.fetcher.Index(), crowded}, record{"feeds": tuple{r.feeds[0].seen(), r.feeds[1].seen()}})
}

func (r *run) stop() {
	r.fetching.stop()
	for _, f := range r.feeds {
		f.close()
	}
}

func (r *run) replace(action string) {
	r.stop()
	r.runs[slices.Index(r.runs, r)] = newRun(r.world, r.name)
	r.note(action, tuple{r.name}, record{})
}
