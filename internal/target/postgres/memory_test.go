//go:build postgres

package postgres_test

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func liveHeap() int {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

func TestMemoryDoesNotGrowWithTheSpan(t *testing.T) {
	r := newRig(t)
	s := r.table("t", "*id integer", "v text")
	entries := make([][]span.Mutation, 50)
	for e := range entries {
		entries[e] = many(10_000, func(i int) span.Mutation { return s.put(e*10_000+i, strings.Repeat("\n", 12)) })
	}
	large := r.next(entries...)
	clear(entries)
	if large.Size() < 32<<20 {
		t.Fatalf("the span has only %d bytes", large.Size())
	}
	before, peak, done := liveHeap(), 0, make(chan error)
	go func() { done <- r.store.Apply(t.Context(), mainLog, large) }()
	for applying := true; applying; {
		select {
		case err := <-done:
			check.OK(t, err)
			applying = false
		case <-time.After(10 * time.Millisecond):
			peak = max(peak, liveHeap()-before)
		}
	}
	t.Logf("%d KiB besides the span", peak>>10)
	if peak > 20<<20 {
		t.Fail()
	}
	r.want("SELECT count(*) FROM t", fmt.Sprint(50*10_000))
	runtime.KeepAlive(large)
}
