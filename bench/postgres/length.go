package postgres

import "time"

// A Length says how long and how large a run is.
type Length struct {
	Rounds int
	// Scale is pgbench's, and Transactions are those of its backlog.
	Scale, Transactions int
	// Bulk is the rows of a backlog of inserts, and Huge those of the one large transaction.
	Bulk, Huge int
	// Copied is the rows of a table that is copied, Altered those of one that gains a column, and Tables how many small ones are copied.
	Copied, Altered, Tables int
	// Paced is the timed part of a paced turn.
	Paced time.Duration
	// Judged means that a shortfall fails the run.
	Judged bool
}

// Lengths are the lengths by name.
var Lengths = map[string]Length{
	"full":  {Rounds: 3, Scale: 2, Transactions: 20_000, Bulk: 400_000, Huge: 5_000_000, Copied: 2_000_000, Altered: 10_000_000, Tables: 10_000, Paced: 4 * time.Second, Judged: true},
	"quick": {Rounds: 1, Scale: 2, Transactions: 10_000, Bulk: 200_000, Huge: 5_000_000, Copied: 2_000_000, Altered: 1_000_000, Tables: 1_000, Paced: 2500 * time.Millisecond, Judged: true},
	"smoke": {Rounds: 1, Scale: 1, Transactions: 200, Bulk: 5_000, Huge: 50_000, Copied: 50_000, Altered: 5_000, Tables: 20, Paced: 200 * time.Millisecond},
}
