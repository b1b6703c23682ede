// Package delivery is the benchmark of the path from a producer to the shards. README.md, one
// folder up, gives the method.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"log"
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

type measure struct {
	name  string
	peers bool
	run   func(*run, context.Context) error
}

var measures = []measure{
	{"catchup", false, (*run).catchUp}, // first, since it is brief, and a disk is uneven after a flood
	{"latency", true, (*run).latency},
	{"throughput", true, (*run).throughput},
	{"dispatch", false, (*run).dispatch},
	{"targets", false, (*run).targets},
	{"backlog", false, (*run).backlog},
	{"together", false, (*run).together},
	{"restart", false, (*run).restart},
	{"crowd", false, (*run).crowd},
	{"groups", false, (*run).groups},
}

// Run adds the measures to the report. After an error, it holds those that were finished.
func Run(ctx context.Context, opts Options, out *report.Report) (err error) {
	var names []string
	for _, m := range measures {
		names = append(names, m.name)
	}
	for _, name := range opts.Measures {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no measure %q. Choose from: %s", name, strings.Join(names, ", "))
		}
	}
	r := &run{Options: opts, Report: out}
	defer func() { err = errors.Join(err, r.stopKafka()) }()
	for _, m := range measures {
		if len(opts.Measures) > 0 && !slices.Contains(opts.Measures, m.name) {
			continue
		}
		if !m.peers {
			if err := r.stopKafka(); err != nil {
				return err
			}
		}
		began, finished := time.Now(), len(out.Series)
		log.Printf("measuring %s", m.name)
		if err := m.run(r, ctx); err != nil {
			out.Series = out.Series[:finished]
			return fmt.Errorf("%s: %w", m.name, err)
		}
		log.Printf("measured %s in %.0f s", m.name, time.Since(began).Seconds())
	}
	return nil
}

// none is the bound of a row that only informs.
var none report.Bound

func (r *run) ratio(name string, a, b float64, must, aim report.Bound) {
	r.Judge(report.Row{Name: name, Figure: a / b, Unit: report.Times, Must: must, Aim: aim})
}
