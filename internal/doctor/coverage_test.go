package doctor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/check"
)

func TestCoverage(t *testing.T) {
	for targets, want := range map[string][]string{
		"0/2; 1/4; 3/4":              {"ok it: each partition of the log"},
		"0/2; 0/3; 1/4; 5/6; 7/12":   {"ok it: each partition of the log"},
		"0/2; 1/2; 0/3":              {"ok it: each partition of the log"},
		"0/2; 1/4":                   {"warning it: no target takes 3/4 of the log"},
		"0/4; 2/4":                   {"warning it: no target takes 1/4, 3/4 of"},
		"0/4294967291; 1/4294967279": {"warning it: no target takes .* and more of"},
		"0/2; 1/2; 7/4294967291":     {"ok it: each partition of the log"},
		"0/2 a,b; 1/2 a":             {"ok it: each partition of the tables a ", "warning it: no target takes 1/2 of the tables b ", "ok it: other tables"},
		"0/2 a.*; 1/2 a.b*":          {`warning it: no target takes 1/2 of the tables a\.\* `, `ok it: each partition of the tables a\.b\* `, "ok it: other tables"},
		"0/2; 1/2 a,b":               {"warning it: no target takes 1/2 of the log", "ok it: each partition of the tables a, b"},
	} {
		yaml := "targets:"
		for i, target := range strings.Split(targets, "; ") {
			partition, tables, some := strings.Cut(target, " ")
			if !some {
				tables = "'*'"
			}
			yaml += fmt.Sprintf("\n- {name: t%d, url: bolt://%[1]d, partition: %s, tables: [%s]}", i, partition, tables)
		}
		found := only(func(s subject) { checkCoverage(s, parse("", "%s", yaml).Targets) })
		expect(t, found, want...)
		check.Equal(t, len(found), len(want))
	}
}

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
		v := cover(taken)
		named, more := strings.CutSuffix(v.gaps, " and more")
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
				t.Fatalf("%v has the gaps %q, which is wrong for %d", taken, v.gaps, x)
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
	check.Equal(t, cover(wide), verdict{})
	check.Equal(t, cover(wide[1:]), verdict{gaps: "0/10007"})
	check.Equal(t, cover(deep), verdict{gaps: "0/2147483648"})

	// Every part that the small primes leave is covered only by the last and largest.
	for _, prime := range []uint64{11, 13, 17, 19, 23} {
		wide = append(wide, partition{0, prime})
	}
	check.Equal(t, cover(wide), verdict{})
	split := slices.Concat(wide[1:], []partition{{0, 2 * 10_007}, {10_007, 2 * 10_007}})
	expect(t, only(func(s subject) { cover(split).report(s, []string{"*"}) }), "warning it: .* too intricate")
}
