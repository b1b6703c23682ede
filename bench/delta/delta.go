// Package delta is the benchmark of the path from a producer's records, or from PostgreSQL, to Delta tables.
// README.md, one folder up, gives the method.
package delta

import (
	"context"
	"time"

	"github.com/logplayer/logplayer/bench/internal/report"
)

// patience keeps a broken measure from hanging.
const patience = 15 * time.Minute

// Options configure a run.
type Options struct {
	Length
	// Rate is the transactions a second of the paced load.
	Rate int
	// Measures are the names of those to run, or none for all.
	Measures []string
	// LogPlayer is the product's binary, and Python one that has the deltalake package.
	LogPlayer, Python string
	// Dir is on the disk to measure.
	Dir string
}

type run struct {
	*Options
	*report.Report
}

var measures = report.Measures[*run]{
	{Name: "decode", Run: (*run).decode},
	{Name: "fresh", Run: (*run).fresh}, // before the floods, after which a disk is uneven
	{Name: "ingest", Run: (*run).ingest},
	{Name: "streams", Run: (*run).streams},
	{Name: "latest", Run: (*run).latest},
	{Name: "mirror", Run: (*run).mirror},
}

// Measures returns the names of all measures.
func Measures() []string { return measures.Names() }

// Run adds the measures to the report. After an error, it holds those that were finished.
func Run(ctx context.Context, opts *Options, out *report.Report) error {
	return measures.Run(ctx, &run{opts, out}, out, opts.Measures, patience)
}

// none is the bound of a row that only informs.
var none report.Bound

func (r *run) ratio(name string, a, b *report.Series, must, aim report.Bound) {
	r.Judge(report.Row{Name: name, Figure: a.Median / b.Median, Unit: report.Times, Must: must, Aim: aim})
}
