// Package delivery is the benchmark of the path from a producer to the shards. README.md, one
// folder up, gives the method.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/bench/internal/kafka"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
)

// The standard transaction has a value of a kilobyte for each shard.
const (
	shards   = 10
	kilobyte = 1024
)

var standard = system.Shape{Shards: shards, Size: kilobyte}

// patience keeps a broken run from hanging.
const patience = time.Minute

// Options configure a run.
type Options struct {
	Length
	// Rate is the transactions a second of a paced load.
	Rate int
	// Measures are the names of those to run, or none for all.
	Measures  []string
	LogPlayer logplayer.Binary
	// Kafka is the folder of its jars, and NATS is its server. Each is left out if empty.
	Kafka, NATS string
	// Dir is on the disk to measure.
	Dir string
}

type run struct {
	Options
	*report.Report
	broker *kafka.Broker // nil until a measure needs it
}

// alone is for a measure with no peers, which should not share the machine with an idle Kafka.
func alone(measure func(*run, context.Context) error) func(*run, context.Context) error {
	return func(r *run, ctx context.Context) error {
		if err := r.stopKafka(); err != nil {
			return err
		}
		return measure(r, ctx)
	}
}

var measures = report.Measures[*run]{
	{Name: "catchup", Run: alone((*run).catchUp)}, // first, since it is brief, and a disk is uneven after a flood
	{Name: "latency", Run: (*run).latency},
	{Name: "throughput", Run: (*run).throughput},
	{Name: "loaded", Run: (*run).loaded},
	{Name: "producer", Run: (*run).producer},
	{Name: "dispatch", Run: alone((*run).dispatch)},
	{Name: "targets", Run: alone((*run).targets)},
	{Name: "backlog", Run: alone((*run).backlog)},
	{Name: "together", Run: alone((*run).together)},
	{Name: "restart", Run: alone((*run).restart)},
	{Name: "crowd", Run: alone((*run).crowd)},
	{Name: "groups", Run: alone((*run).groups)},
}

// Run adds the measures to the report. After an error, it holds those that were finished.
func Run(ctx context.Context, opts Options, out *report.Report) (err error) {
	names := measures.Names()
	for _, name := range opts.Measures {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no measure %q. Choose from: %s", name, strings.Join(names, ", "))
		}
	}
	r := &run{Options: opts, Report: out}
	defer func() { err = errors.Join(err, r.stopKafka()) }()
	return measures.Run(ctx, r, out, opts.Measures, 0) // Kafka outlives the measure that starts it
}

// none is the bound of a row that only informs.
var none report.Bound

func (r *run) ratio(name string, a, b float64, must, aim report.Bound) {
	r.Judge(report.Row{Name: name, Figure: a / b, Unit: report.Times, Must: must, Aim: aim})
}
