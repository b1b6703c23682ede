//go:build postgres

package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// measure times the Apply of each span that next makes. The shared server does not sync, so this
// is the work of the store and the server alone.
func (r *rig) measure(b *testing.B, next func() [][]span.Mutation) {
	rows := 0
	b.ReportAllocs()
	for b.Loop() {
		b.StopTimer()
		entries := next()
		for _, mutations := range entries {
			rows += len(mutations)
		}
		s := r.next(entries...)
		r.at = s.To().Index()
		b.StartTimer()
		check.OK(b, r.store.Apply(b.Context(), mainLog, s))
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
}

var filler = strings.Repeat(" ", 84)

func (r *rig) accounts() source {
	return r.table("accounts", "*aid integer", "bid integer", "abalance integer", "filler character/88")
}

func BenchmarkInserts(b *testing.B) {
	r, last := newRig(b), 0
	accounts := r.accounts()
	r.measure(b, func() [][]span.Mutation {
		return [][]span.Mutation{many(50_000, func(int) span.Mutation { last++; return accounts.put(last, 1, 0, filler) })}
	})
}

func BenchmarkPgbench(b *testing.B) {
	for _, group := range []int{1, 10, 5000} {
		b.Run(fmt.Sprint("transactions=", group), func(b *testing.B) {
			r := newRig(b)
			accounts := r.accounts()
			tellers := r.table("tellers", "*tid integer", "bid integer", "tbalance integer", "filler character/88")
			branches := r.table("branches", "*bid integer", "bbalance integer", "filler character/92")
			history := r.table("history", "tid integer", "bid integer", "aid integer", "delta integer", "mtime timestamp without time zone", "filler character/26")
			r.apply(many(100_000, func(i int) span.Mutation { return accounts.put(i, 1, 0, filler) })...)
			r.measure(b, func() (entries [][]span.Mutation) {
				for range group {
					aid, tid, n := rand.IntN(100_000), rand.IntN(10), rand.IntN(5000)
					entries = append(entries, []span.Mutation{accounts.put(aid, 1, n, filler), tellers.put(tid, 1, n, nil), branches.put(1, n, nil),
						history.put(tid, 1, aid, n, "2025-01-02 03:04:05.678901", nil)})
				}
				return entries
			})
		})
	}
}
