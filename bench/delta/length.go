package delta

import "time"

// A Length says how long and how large a run is.
type Length struct {
	Rounds int
	// Decoding is one turn of one decoder, and Paced the timed part of a paced turn.
	Decoding, Paced time.Duration
	// Records are those of one flood. They divide evenly among the streams.
	Records int
	// Large is the rows of a large table of present rows, and Updates what it takes before it is scanned.
	Large, Updates int
	// Mirrored is the timed part of the updates in PostgreSQL, and Tables how many small ones change beside the large one.
	Mirrored time.Duration
	Tables   int
	// Judged means that a shortfall fails the run.
	Judged bool
}

// Lengths are the lengths by name.
var Lengths = map[string]Length{
	"full": {Rounds: 3, Decoding: 300 * time.Millisecond, Paced: 10 * time.Second, Records: 1000 * manyStreams,
		Large: 10_000_000, Updates: 3600 * updateRate, Mirrored: time.Minute, Tables: 200, Judged: true},
	"quick": {Rounds: 1, Decoding: 150 * time.Millisecond, Paced: 5 * time.Second, Records: 500 * manyStreams,
		Large: 2_000_000, Updates: 720 * updateRate, Mirrored: 20 * time.Second, Tables: 200, Judged: true},
	"smoke": {Rounds: 1, Decoding: time.Millisecond, Paced: 200 * time.Millisecond, Records: 4 * manyStreams,
		Large: 2000, Updates: 2000, Mirrored: 200 * time.Millisecond, Tables: 2},
}
