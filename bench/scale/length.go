package scale

import "time"

// A Length says how long a run is.
type Length struct {
	Rounds int
	// Warm is the untimed start of a turn. Without a WarmJVM, Kafka is left out.
	Warm, WarmJVM time.Duration
	// Paced and Flood are the timed parts of turns.
	Paced, Flood time.Duration
	// Freeze is how long a player is stopped, and Margin the load before and after any fault.
	Freeze, Margin time.Duration
	// Judged means that a shortfall fails the run.
	Judged bool
}

// Lengths are the lengths by name.
var Lengths = map[string]Length{
	"full": {
		Rounds: 3, Warm: time.Second, WarmJVM: 80 * time.Second, Paced: 4 * time.Second, Flood: 3 * time.Second,
		Freeze: 5 * time.Second, Margin: 500 * time.Millisecond, Judged: true,
	},
	"quick": {
		Rounds: 1, Warm: 500 * time.Millisecond, WarmJVM: 30 * time.Second, Paced: 3 * time.Second, Flood: 2 * time.Second,
		Freeze: 5 * time.Second, Margin: 500 * time.Millisecond, Judged: true,
	},
	"smoke": {
		Rounds: 1, Warm: 20 * time.Millisecond, Paced: 200 * time.Millisecond, Flood: 50 * time.Millisecond,
		Freeze: 200 * time.Millisecond, Margin: 100 * time.Millisecond,
	},
}
