package compute

import "time"

// A Length says how long and how large a run is.
type Length struct {
	// Rate is the events a second at which the search for Spark's highest begins.
	Rate int
	// Steps is how many rates are tried, each for Step. With none, Spark is left out.
	Steps int
	Step  time.Duration
	// A turn has a Warm part that is not timed, a Steady one, a kill, and then goes on for After.
	Warm, Steady, After time.Duration
	// Records are those of the backlog, which each source reads in so many Rounds.
	Records, Rounds int
	// Judged means that a shortfall fails the run.
	Judged bool
}

// Lengths are the lengths by name.
var Lengths = map[string]Length{
	"full": {
		Rate: 200_000, Steps: 4, Step: 8 * time.Second, Warm: 3 * time.Second, Steady: 10 * time.Second, After: 6 * time.Second,
		Records: 2_000_000, Rounds: 2, Judged: true,
	},
	"quick": {
		Rate: 100_000, Steps: 2, Step: 6 * time.Second, Warm: 2 * time.Second, Steady: 5 * time.Second, After: 5 * time.Second,
		Records: 1_000_000, Rounds: 1, Judged: true,
	},
	"smoke": {Rate: 5000, Warm: 100 * time.Millisecond, Steady: 500 * time.Millisecond, After: 2 * time.Second},
}
