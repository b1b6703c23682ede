// Package delta is the benchmark of the path from a producer's records to a Delta table.
// README.md, one folder up, gives the method.
package delta

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/logplayer/logplayer/bench/internal/report"
)

// patience keeps a broken measure from hanging.
const patience = 10 * time.Minute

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

var measures = []struct {
	name string
	run  func(*run, context.Context) error
}{
	{"decode", (*run).decode},
	{"fresh", (*run).fresh}, // before the floods, after which a disk is uneven
	{"ingest", (*run).ingest},
	{"streams", (*run).streams},
}

// Measures returns the names of all measures.
func Measures() (names []string) {
	for _, m := range measures {
		names = append(names, m.name)
	}
	return names
}

// Run adds the measures to the report. After an error, it holds those that were finished.
func Run(ctx context.Context, opts *Options, out *report.Report) error {
	for _, m := range measures {
		if len(opts.Measures) > 0 && !slices.Contains(opts.Measures, m.name) {
			continue
		}
		began, finished := time.Now(), len(out.Series)
		log.Printf("measuring %s", m.name)
		ctx, cancel := context.WithTimeout(ctx, patience)
		err := m.run(&run{opts, out}, ctx)
		cancel()
		if err != nil {
			out.Series = out.Series[:finished]
			return fmt.Errorf("%s: %w", m.name, err)
		}
		log.Printf("measured %s in %.0f s", m.name, time.Since(began).Seconds())
	}
	return nil
}

// none is the bound of a row that only informs.
var none report.Bound

func (r *run) ratio(name string, a, b *report.Series, must, aim report.Bound) {
	r.Judge(report.Row{Name: name, Figure: a.Median / b.Median, Unit: report.Times, Must: must, Aim: aim})
}
