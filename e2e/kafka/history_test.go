//go:build kafka

package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// A history is what producers were told and what readers saw. Each producer has a table, and counts in it from 0.
type history struct {
	mu      sync.Mutex
	appends []appended
	reads   map[string][]seen // by reader
}

// A seen is an entry.
type seen struct {
	index    uint64
	producer string
	n        int
}

// An appended is a producer's transactions from first up to its entry, all sent after began and acknowledged before ended.
type appended struct {
	seen
	first        int
	began, ended time.Time
}

// produce appends bursts of a size, one at a time, until it is stopped.
func (h *history) produce(ctx, stop context.Context, p *client.Producer, name string, burst int) error {
	for n := 0; stop.Err() == nil; time.Sleep(20 * time.Millisecond) {
		a := appended{first: n, began: time.Now()}
		for range burst {
			if _, err := p.Append(ctx, span.Put(name, nil, []byte(strconv.Itoa(n)))); err != nil {
				return fmt.Errorf("producer %s: %w", name, err)
			}
			n++
		}
		index, err := p.Flush(ctx)
		if err != nil {
			return fmt.Errorf("producer %s: %w", name, err)
		}
		a.seen, a.ended = seen{index, name, n - 1}, time.Now()
		h.mu.Lock()
		h.appends = append(h.appends, a)
		h.mu.Unlock()
	}
	return p.Close(ctx)
}

// read reads through one daemon, and goes on where it was if that is killed.
func (h *history) read(ctx context.Context, reader, addr string, follow bool) error {
	c := check.Must(client.New(addr, client.Options{ReconnectFor: 3 * patience}))
	defer c.Close()
	for e, err := range c.Read(ctx, client.ReadOptions{Follow: follow}) {
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("reader %s: %w", reader, err)
		}
		for m := range e.Mutations() {
			h.mu.Lock()
			h.reads[reader] = append(h.reads[reader], seen{e.Index(), strings.Clone(m.Table()), check.Must(strconv.Atoi(string(m.Value())))})
			h.mu.Unlock()
		}
	}
	return nil
}

// acknowledgedSince counts the producers that have had an append acknowledged which began after a time.
func (h *history) acknowledgedSince(since time.Time) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	producers := map[string]bool{}
	for _, a := range h.appends {
		if a.began.After(since) {
			producers[a.producer] = true
		}
	}
	return len(producers)
}

// violation returns why the history is not that of one log, which a reader has read whole after all appends ended.
func (h *history) violation(last string) error {
	log, indexes := h.reads[last], map[string][]uint64{}
	for i, e := range log {
		if e.n != len(indexes[e.producer]) || i > 0 && e.index <= log[i-1].index {
			return fmt.Errorf("the log has %v out of order", e)
		}
		indexes[e.producer] = append(indexes[e.producer], e.index)
	}
	for reader, entries := range h.reads {
		if len(entries) > len(log) || !slices.Equal(entries, log[:len(entries)]) {
			return fmt.Errorf("reader %s saw another log", reader)
		}
	}
	sent := 0
	for _, a := range h.appends {
		if own := indexes[a.producer]; a.n >= len(own) || own[a.n] != a.index {
			return fmt.Errorf("%v was acknowledged, and is not in the log", a.seen)
		}
		sent += a.n + 1 - a.first
	}
	if sent != len(log) {
		return fmt.Errorf("%d entries were sent, and the log has %d", sent, len(log))
	}
	byStart := slices.SortedFunc(slices.Values(h.appends), func(a, b appended) int { return a.began.Compare(b.began) })
	byEnd := slices.SortedFunc(slices.Values(h.appends), func(a, b appended) int { return a.ended.Compare(b.ended) })
	var latest seen // of those that had ended
	for _, a := range byStart {
		for ; len(byEnd) > 0 && byEnd[0].ended.Before(a.began); byEnd = byEnd[1:] {
			latest = slices.MaxFunc([]seen{latest, byEnd[0].seen}, func(a, b seen) int { return cmp.Compare(a.index, b.index) })
		}
		if indexes[a.producer][a.first] < latest.index {
			return fmt.Errorf("%v was sent after %v was acknowledged, and comes before it", a.seen, latest)
		}
	}
	return nil
}

func TestTheHistoryCheckerFindsEachViolation(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	a, b := seen{1, "a", 0}, seen{3, "b", 0}
	for want, spoil := range map[string]func(*history){
		"<nil>":               func(*history) {},
		"out of order":        func(h *history) { h.reads["last"] = []seen{a, {2, "a", 0}, b} },
		"saw another log":     func(h *history) { h.reads["other"] = []seen{b} },
		"is not in the log":   func(h *history) { h.reads["last"] = []seen{a} },
		"and the log has 3":   func(h *history) { h.reads["last"] = []seen{a, b, {4, "a", 1}} },
		"and comes before it": func(h *history) { h.appends[0].began, h.appends[0].ended = at(5), at(6) },
	} {
		h := &history{appends: []appended{{a, 0, at(1), at(2)}, {b, 0, at(3), at(4)}}, reads: map[string][]seen{"last": {a, b}, "other": {a}}}
		spoil(h)
		check.Contains(t, fmt.Sprint(h.violation("last")), want)
	}
}
