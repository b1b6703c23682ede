package recovery

import (
	"context"
	"slices"
	"sync"
)

// closeSpans is how many spans behind another a recovery may be, and still be allowed to catch up with it.
const closeSpans = 256

// turns lets a number of recoveries read at once, in order of arrival, except that one gives way to
// another that is close behind it. So those that cross one stretch of the log end up at the same index, and share
// their reads of it, while one that is far behind holds up nobody. In plain order of arrival,
// eight shards read the log three times over, in the benchmark `together`.
type turns struct {
	mu      sync.Mutex
	free    int
	waiting []*waiter
}

// A place is where a recovery is, and how many indexes its last span covered.
type place struct{ index, stride uint64 }

type waiter struct {
	place
	granted chan struct{}
}

func (t *turns) take(ctx context.Context, at place, f func() error) error {
	w := &waiter{at, make(chan struct{})}
	t.change(func() { t.waiting = append(t.waiting, w) })
	defer t.change(func() {
		if i := slices.Index(t.waiting, w); i >= 0 {
			t.waiting = slices.Delete(t.waiting, i, i+1)
		} else {
			t.free++
		}
	})
	select {
	case <-w.granted:
		return f()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *turns) change(step func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for step(); t.free > 0 && len(t.waiting) > 0; t.free-- {
		first, next := t.waiting[0], 0
		for i, w := range t.waiting {
			if w.index < t.waiting[next].index && first.index-w.index <= closeSpans*first.stride {
				next = i
			}
		}
		close(t.waiting[next].granted)
		t.waiting = slices.Delete(t.waiting, next, next+1)
	}
}
