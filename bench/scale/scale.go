// Package scale is the benchmark of the layouts that outgrow one machine: several players, and the
// log on Kafka. README.md, one folder up, gives the method.
package scale

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/logplayer/logplayer/bench/internal/logplayer"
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
	Measures  []string
	LogPlayer logplayer.Binary
	// Kafka means that the Makefile has installed its jars.
	Kafka bool
	// Dir is on the disk to measure.
	Dir string
}

type run struct {
	*Options
	*report.Report
	topics int // how many the peers have made
}

// Measures returns the names of all measures.
func Measures() []string { return []string{"players", "logs", "failover"} }

// Run adds the measures to the report. After an error, it holds those that were finished.
func Run(ctx context.Context, opts *Options, out *report.Report) error {
	r := &run{Options: opts, Report: out}
	kafka := r.Kafka && r.WarmJVM > 0
	if !kafka && slices.Contains(r.Measures, "failover") {
		return errors.New("failover needs Kafka, which PEERS=no and a smoke run leave out")
	}
	// No JVM runs yet, and no flood has made the disk uneven.
	if err := r.measure(ctx, "players", r.players); err != nil {
		return err
	}
	if !kafka || !r.wants("logs") && !r.wants("failover") {
		return r.measure(ctx, "logs", func(ctx context.Context) error { return r.logs(ctx, nil) })
	}
	return r.withKafka(ctx, func(g *rig) error {
		if err := r.measure(ctx, "logs", func(ctx context.Context) error { return r.logs(ctx, g) }); err != nil {
			return err
		}
		return r.measure(ctx, "failover", func(ctx context.Context) error { return r.failover(ctx, g) })
	})
}

func (r *run) wants(measure string) bool { return report.Chosen(r.Measures, measure) }

func (r *run) measure(ctx context.Context, name string, f func(context.Context) error) error {
	one := report.Measures[*run]{{Name: name, Run: func(_ *run, ctx context.Context) error { return f(ctx) }}}
	return one.Run(ctx, r, r.Report, r.Measures, patience)
}

// takeTurns starts each round one place further on, so that a slow spell falls on all alike.
func (r *run) takeTurns(n int, turn func(round, i int) error) error {
	for round := range r.Rounds {
		for place := range n {
			if err := turn(round, (round+place)%n); err != nil {
				return err
			}
		}
	}
	return nil
}

// count returns how many transactions a paced load sends in a time.
func (r *run) count(d time.Duration) int { return max(int(d.Seconds()*float64(r.Rate)), 1) }

// none is the bound of a row that only informs.
var none report.Bound

func (r *run) ratio(name string, a, b float64, must, aim report.Bound) {
	r.Judge(report.Row{Name: name, Figure: a / b, Unit: report.Times, Must: must, Aim: aim})
}
