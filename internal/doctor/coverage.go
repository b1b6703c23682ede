package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/config"
)

const (
	// maxGaps is how many uncovered partitions are named.
	maxGaps = 8
	// maxSteps bounds a search, since in general the question is as hard as satisfiability.
	maxSteps = 1 << 20
)

// checkCoverage asks, for each table pattern, whether the targets that take all of its tables
// have every partition between them.
func checkCoverage(s subject, targets []config.Target) {
	if len(targets) == 0 {
		s.warn("there is no target, so this daemon delivers nothing", "Add one under `targets` or with --target, unless other daemons deliver this log")
		return
	}
	patterns := map[string]bool{}
	for _, t := range targets {
		tables := t.Selector.Tables()
		if len(tables) == 0 {
			tables = []string{"*"}
		}
		for _, pattern := range tables {
			patterns[pattern] = true
		}
	}
	alike := map[verdict][]string{}
	var verdicts []verdict
	for _, pattern := range slices.Sorted(maps.Keys(patterns)) {
		var taken []partition
		for _, t := range targets {
			// Read as a name, a pattern matches only those patterns that take all that it does.
			if i, n := t.Selector.Partition(); t.Selector.TakesTable(pattern) {
				taken = append(taken, partition{uint64(i), uint64(max(n, 1))})
			}
		}
		v := cover(taken)
		if alike[v] == nil {
			verdicts = append(verdicts, v)
		}
		alike[v] = append(alike[v], pattern)
	}
	for _, v := range verdicts {
		v.report(s, alike[v])
	}
	if !patterns["*"] {
		s.ok("other tables go to no target")
	}
}

// A partition is the numbers that leave i when divided by n.
type partition struct{ i, n uint64 }

// A verdict lists partitions that nobody takes. With none, all are taken unless the search gave up.
type verdict struct {
	gaps   string
	gaveUp bool
}

func (v verdict) report(s subject, patterns []string) {
	tables := "the tables " + strings.Join(patterns, ", ")
	if slices.Contains(patterns, "*") {
		tables = "the log"
	}
	switch {
	case v.gaps != "":
		s.warn(fmt.Sprintf("no target takes %s of %s", v.gaps, tables), "Add a target for each, or correct a `partition`, unless another daemon delivers them")
	case v.gaveUp:
		s.warn("the partitions of "+tables+" are too intricate to tell whether all have a target", "Use fewer different divisors")
	default:
		s.ok("each partition of %s has a target", tables)
	}
}

func cover(taken []partition) verdict {
	// Nearly always, one divisor has all of its partitions. Strays beside those need no search.
	seen, count := map[partition]bool{}, map[uint64]uint64{}
	for _, p := range taken {
		if !seen[p] {
			seen[p] = true
			if count[p.n]++; count[p.n] == p.n {
				return verdict{}
			}
		}
	}
	var s search
	s.look(big.NewInt(0), big.NewInt(1), taken)
	if len(s.gaps) > maxGaps {
		return verdict{gaps: strings.Join(s.gaps[:maxGaps], ", ") + " and more"}
	}
	return verdict{strings.Join(s.gaps, ", "), s.steps > maxSteps}
}

type search struct {
	gaps  []string
	steps int
}

// look finds the gaps among the numbers first + stride·y, given the partitions of y that are taken.
// It splits them by the smallest divisor d. Each partition takes at most a d-th of the numbers, so
// no more parts are without a gap than there are partitions, however large d is.
func (s *search) look(first, stride *big.Int, taken []partition) {
	if len(taken) == 0 {
		s.gaps = append(s.gaps, fmt.Sprintf("%v/%v", first, stride))
		return
	}
	d := slices.MinFunc(taken, func(a, b partition) int { return cmp.Compare(a.n, b.n) }).n
	whole := map[uint64]bool{}
	var finer []partition
	for _, p := range taken {
		if p.n == d {
			whole[p.i] = true
		} else {
			finer = append(finer, p)
		}
	}
	for k := uint64(0); k < d && len(s.gaps) <= maxGaps && s.steps <= maxSteps; k++ {
		if whole[k] {
			continue
		}
		s.steps += 1 + len(finer)
		var within []partition
		for _, p := range finer {
			if q, ok := p.within(k, d); ok {
				within = append(within, q)
			}
		}
		offset := new(big.Int).Mul(stride, number(k))
		s.look(offset.Add(offset, first), new(big.Int).Mul(stride, number(d)), within)
	}
}

// within returns the y for which k + d·y is in p, if there are any. All numbers are under 2³².
func (p partition) within(k, d uint64) (partition, bool) {
	inverse := new(big.Int)
	g := new(big.Int).GCD(inverse, nil, number(d), number(p.n)).Uint64() // d·inverse leaves g, divided by n
	distance := (p.i + p.n - k%p.n) % p.n
	if distance%g != 0 {
		return partition{}, false
	}
	n := p.n / g
	return partition{distance / g * inverse.Mod(inverse, number(n)).Uint64() % n, n}, true
}

func number(n uint64) *big.Int { return new(big.Int).SetUint64(n) }
