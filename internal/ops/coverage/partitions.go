package coverage

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

const (
	// maxGaps is how many uncovered partitions are named.
	maxGaps = 8
	// maxSteps bounds a search, since in general the question is as hard as satisfiability.
	maxSteps = 1 << 20
)

// A partition is the set of numbers that are congruent to i modulo n.
type partition struct{ i, n uint64 }

// A Verdict lists partitions that nobody takes. With none, all are taken unless the search gave up.
type Verdict struct {
	Gaps   string
	GaveUp bool
}

func findUncovered(taken []partition) Verdict {
	// Nearly always, all partitions of one divisor are taken. That covers everything, so no search is needed.
	seen, count := map[partition]bool{}, map[uint64]uint64{}
	for _, p := range taken {
		if !seen[p] {
			seen[p] = true
			count[p.n]++
			if count[p.n] == p.n {
				return Verdict{}
			}
		}
	}
	var s search
	s.findGaps(big.NewInt(0), big.NewInt(1), taken)
	if len(s.gaps) > maxGaps {
		return Verdict{Gaps: strings.Join(s.gaps[:maxGaps], ", ") + " and more"}
	}
	return Verdict{strings.Join(s.gaps, ", "), s.steps > maxSteps}
}

type search struct {
	gaps  []string
	steps int
}

// findGaps finds the gaps among the numbers first + stride·y, given the partitions of y that are taken.
// It splits them by the smallest divisor d. Each partition takes at most a d-th of the numbers, so
// no more parts are without a gap than there are partitions, however large d is.
func (s *search) findGaps(first, stride *big.Int, taken []partition) {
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
		offset := new(big.Int).Mul(stride, bigInt(k))
		s.findGaps(offset.Add(offset, first), new(big.Int).Mul(stride, bigInt(d)), within)
	}
}

// within returns the y for which k + d·y is in p, if there are any. All numbers are under 2³².
func (p partition) within(k, d uint64) (partition, bool) {
	inverse := new(big.Int)
	g := new(big.Int).GCD(inverse, nil, bigInt(d), bigInt(p.n)).Uint64() // d·inverse leaves g, divided by n
	distance := (p.i + p.n - k%p.n) % p.n
	if distance%g != 0 {
		return partition{}, false
	}
	n := p.n / g
	return partition{distance / g * inverse.Mod(inverse, bigInt(n)).Uint64() % n, n}, true
}

func bigInt(n uint64) *big.Int { return new(big.Int).SetUint64(n) }
