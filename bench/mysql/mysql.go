// Package mysql is the benchmark of the path from one MySQL server to another, beside the server's own replication and
// Debezium. README.md, one folder up, gives the method.
package mysql

import (
	"context"
	"time"

	"github.com/logplayer/logplayer/bench/internal/report"
)

// patience keeps a broken measure from hanging.
const patience = 15 * time.Minute

// A Length says how large a run is.
type Length struct {
	Rounds int
	// Transactions are those of a backlog of sysbench's, Bulk the rows of one of inserts, and Huge those of the one large transaction.
	Transactions, Bulk, Huge int
	// Judged means that a shortfall fails the run.
	Judged bool
}

// Lengths are the lengths by name.
var Lengths = map[string]Length{
	"full":  {Rounds: 3, Transactions: 20_000, Bulk: 400_000, Huge: 5_000_000, Judged: true},
	"quick": {Rounds: 1, Transactions: 10_000, Bulk: 400_000, Huge: 5_000_000, Judged: true},
	"smoke": {Rounds: 1, Transactions: 200, Bulk: 5_000, Huge: 50_000},
}

// Options configure a run.
type Options struct {
	Length
	// Measures are the names of those to run, or none for all.
	Measures []string
	// LogPlayer is the product's binary.
	LogPlayer string
	// Kafka and Debezium are folders of jars. Debezium is left out if its is empty.
	Kafka, Debezium string
	// Dir is for the daemon's log. The servers' data is in the temporary folder.
	Dir string
	// Version is the server's. Run sets it.
	Version string
}

type run struct {
	*Options
	*report.Report
}

var measures = report.Measures[*run]{
	{Name: "replica", Run: (*run).againstReplicas},
	{Name: "capture", Run: (*run).capture},
	{Name: "transaction", Run: (*run).hugeTransaction},
}

// Measures returns the names of all measures.
func Measures() []string { return measures.Names() }

// Run adds the measures to the report. After an error, it holds those that were finished.
func Run(ctx context.Context, opts *Options, out *report.Report) error {
	return measures.Run(ctx, &run{opts, out}, out, opts.Measures, patience)
}

const rowsPerSecond = "rows/s"

func (r *run) ratio(name string, a, b *report.Series, must, aim report.Bound) {
	r.Judge(report.Row{Name: name, Figure: a.Median / b.Median, Unit: report.Times, Must: must, Aim: aim})
}
