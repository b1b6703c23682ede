package delta

import "time"

// A Length says how long and how large a run is.
type Length struct {
	Rounds int
	// Decoding is one turn of one decoder, and Paced the timed part of a paced turn.
	Decoding, Paced time.Duration
	// Records are those of one flood. They divide evenly among the streams.
	Records int
	// Judged means that a shortfall fails the run.
	Judged bool
}

// Lengths are the lengths by name.
var Lengths = map[string]Length{
	"full":  {Rounds: 3, Decoding: 300 * time.Millisecond, Paced: 10 * time.Second, Records: 1000 * manyStreams, Judged: true},
	"quick": {Rounds: 1, Decoding: 150 * time.Millisecond, Paced: 5 * time.Second, Records: 500 * manyStreams, Judged: true},
	"smoke": {Rounds: 1, Decoding: time.Millisecond, Paced: 200 * time.Millisecond, Records: 4 * manyStreams},
}
