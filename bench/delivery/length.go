package delivery

import "time"

// A Length says how long and how large a run is.
type Length struct {
	Rounds int
	// Paced and Flood are the timed part of one turn, and Warm is the untimed part before it.
	Paced, Flood, Warm time.Duration
	// WarmJVM is how long Kafka works before its first turn.
	WarmJVM time.Duration
	// Backlog is the bytes that a shard falls behind, and Missed the entries that a bbolt shard does.
	Backlog int64
	Missed  int
	// Crowd is how many producers flood one daemon.
	Crowd int
	// Settle is how long the disk rests after a backlog has been written.
	Settle time.Duration
	// Judged means that a shortfall fails the run.
	Judged bool
}

// Lengths are the lengths by name. A quick run has the true sizes, and fewer samples.
var Lengths = map[string]Length{
	"full": {
		Rounds: 3, Paced: 5 * time.Second, Flood: 4 * time.Second, Warm: 500 * time.Millisecond, WarmJVM: 80 * time.Second,
		Backlog: 2 << 30, Missed: 100_000, Crowd: 1000, Settle: 35 * time.Second, Judged: true,
	},
	"quick": {
		Rounds: 1, Paced: 2500 * time.Millisecond, Flood: time.Second, Warm: 200 * time.Millisecond, WarmJVM: 40 * time.Second,
		Backlog: 2 << 30, Missed: 100_000, Crowd: 1000, Settle: 35 * time.Second, Judged: true,
	},
	"smoke": {
		Rounds: 1, Paced: 200 * time.Millisecond, Flood: 100 * time.Millisecond, Warm: 20 * time.Millisecond, WarmJVM: 100 * time.Millisecond,
		Backlog: 64 << 20, Missed: 2_000, Crowd: 20,
	},
}

// count returns how many transactions a paced turn has.
func (l Length) count(rate int) int { return max(int(l.Paced.Seconds()*float64(rate)), 2) }

// brief is count for a figure that is not a p99, and so needs fewer samples.
func (l Length) brief(rate int) int { return l.count(rate) / 2 }
