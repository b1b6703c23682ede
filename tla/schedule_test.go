//go:build tla

package tla

import "math/rand/v2"

// A trace is events: records that name an action of the spec, its arguments, and what the code
// showed after it.
type trace []record

// A schedule picks what happens next, from a seed, and writes down what did.
type schedule struct {
	random  *rand.Rand
	trace   trace
	offered []func()
}

func newSchedule(seed uint64) *schedule { return &schedule{random: rand.New(rand.NewPCG(seed, 0))} }

// offer makes a step one of the candidates for the next, if it is possible.
func (s *schedule) offer(weight int, possible bool, step func()) {
	for i := 0; possible && i < weight; i++ {
		s.offered = append(s.offered, step)
	}
}

// step takes one of the offered steps, and reports whether there was any.
func (s *schedule) step() bool {
	offered := s.offered
	s.offered = nil
	if len(offered) == 0 {
		return false
	}
	offered[s.random.IntN(len(offered))]()
	return true
}

func (s *schedule) note(action string, args tuple, seen record) {
	s.trace = append(s.trace, record{"action": action, "args": args, "seen": seen})
}

// upTo returns a number in (after, to].
func (s *schedule) upTo(after, to uint64) uint64 { return after + 1 + s.random.Uint64N(to-after) }
