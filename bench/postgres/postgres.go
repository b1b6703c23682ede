// Package postgres is the benchmark of the path from one PostgreSQL to another, beside PostgreSQL's
// own subscription. README.md, one folder up, gives the method.
package postgres

import (
	"context"
	"os"
	"time"

	"github.com/logplayer/logplayer/bench/internal/report"
)

// patience keeps a broken measure from hanging.
const patience = 5 * time.Minute

// Options configure a run.
type Options struct {
	Length
	// Rate is the transactions a second of the paced load.
	Rate int
	// Measures are the names of those to run, or none for all.
	Measures []string
	// LogPlayer is the product's binary.
	LogPlayer string
	// Kafka and Debezium are folders of jars. Debezium is left out if its is empty.
	Kafka, Debezium string
	// Dir is on the disk to measure.
	Dir string
	// Version is PostgreSQL's. Run sets it.
	Version string
}

type run struct {
	*Options
	*report.Report
}

var measures = report.Measures[*run]{
	{Name: "visible", Run: (*run).visible}, // first, since a disk is uneven after a flood
	{Name: "pgbench", Run: (*run).pgbench},
	{Name: "bulk", Run: (*run).bulk},
	{Name: "debezium", Run: (*run).againstDebezium},
	{Name: "topic", Run: (*run).intoTopics},
	{Name: "huge", Run: (*run).huge},
	{Name: "copy", Run: (*run).firstCopy},
	{Name: "repair", Run: (*run).repair},
	{Name: "migrate", Run: (*run).migrate},
	{Name: "tables", Run: (*run).manyTables},
	{Name: "cutover", Run: (*run).cutover},
}

// Measures returns the names of all measures.
func Measures() []string { return measures.Names() }

// Run adds the measures to the report. After an error, it holds those that were finished.
func Run(ctx context.Context, opts *Options, out *report.Report) error {
	if err := os.Chmod(opts.Dir, 0o711); err != nil { // root's servers run as another user
		return err
	}
	return measures.Run(ctx, &run{opts, out}, out, opts.Measures, patience)
}

// series adds an empty series for each system.
func (r *run) series(measure, unit string, systems []system) map[system]*report.Series {
	series := map[system]*report.Series{}
	for _, sys := range systems {
		series[sys] = r.New(measure, sys.name, unit)
	}
	return series
}

// none is the bound of a row that only informs.
var none report.Bound

func (r *run) ratio(name string, a, b float64, must, aim report.Bound) {
	r.Judge(report.Row{Name: name, Figure: a / b, Unit: report.Times, Must: must, Aim: aim})
}
