package coverage

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestGapsAgreeWithCounting(t *testing.T) {
	const multiple = 360
	divisors := []uint64{2, 3, 4, 5, 6, 8, 9, 10, 12, 15}
	random, covered := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		var taken, gaps []partition
		for range 1 + random.IntN(20) {
			n := divisors[random.IntN(len(divisors))]
			taken = append(taken, partition{random.Uint64N(n), n})
		}
		v := findUncovered(taken)
		named, more := strings.CutSuffix(v.Gaps, " and more")
		for text := range strings.FieldsSeq(named) {
			var p partition
			check.Must(fmt.Sscanf(text, "%d/%d", &p.i, &p.n))
			gaps = append(gaps, p)
		}
		if gaps == nil {
			covered++
		}
		for x := range uint64(multiple) {
			has := func(p partition) bool { return x%p.n == p.i }
			if isTaken, isGap := slices.ContainsFunc(taken, has), slices.ContainsFunc(gaps, has); isTaken && isGap || !isTaken && !isGap && !more {
				t.Fatalf("%v has the gaps %q, which is wrong for %d", taken, v.Gaps, x)
			}
		}
	}
	if covered < 100 || covered > 2900 {
		t.Fatalf("%d of the cases were covered, which tests only one answer", covered)
	}
}

func TestManyAndDeepPartitions(t *testing.T) {
	var wide, deep []partition
	for i := range uint64(10_007) {
		wide = append(wide, partition{i, 10_007})
	}
	for bit := range 31 {
		deep = append(deep, partition{1 << bit, 2 << bit})
	}
	check.Equal(t, findUncovered(wide), Verdict{})
	check.Equal(t, findUncovered(wide[1:]), Verdict{Gaps: "0/10007"})
	check.Equal(t, findUncovered(deep), Verdict{Gaps: "0/2147483648"})

	// Every part that the small primes leave is covered only by the last and largest.
	for _, prime := range []uint64{11, 13, 17, 19, 23} {
		wide = append(wide, partition{0, prime})
	}
	check.Equal(t, findUncovered(wide), Verdict{})
	split := slices.Concat(wide[1:], []partition{{0, 2 * 10_007}, {10_007, 2 * 10_007}})
	check.Equal(t, findUncovered(split), Verdict{GaveUp: true})
}
