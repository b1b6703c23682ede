// Command bench runs LogPlayer's benchmarks. The Makefile beside it builds and installs what it needs.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/logplayer/logplayer/bench/compute"
	"github.com/logplayer/logplayer/bench/delivery"
	"github.com/logplayer/logplayer/bench/delta"
	"github.com/logplayer/logplayer/bench/internal/floor"
	"github.com/logplayer/logplayer/bench/internal/kafka"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/nats"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/role"
	"github.com/logplayer/logplayer/bench/mysql"
	"github.com/logplayer/logplayer/bench/postgres"
	"github.com/logplayer/logplayer/bench/scale"
)

func main() {
	role.Play(new(floor.Answerer), new(logplayer.Shards), new(logplayer.TimedDaemon), new(kafka.Consumers), new(nats.Consumers))
	debug.SetGCPercent(400) // this process is every system's producer, and has less of a heap than an application
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	benchmarks, err := parseFlags()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	failed := false
	for _, b := range benchmarks {
		if ctx.Err() != nil {
			failed = true
		} else if err := b.play(ctx); err != nil {
			log.Printf("%s: %v", b.name, err)
			failed = true
		}
	}
	stop()
	if failed {
		os.Exit(1)
	}
}

// A benchmark is ready to run.
type benchmark struct {
	name    string
	options any
	// dir is the options' folder, which play replaces with a new one under it.
	dir     *string
	results string
	judged  bool
	run     func(context.Context, *report.Report) error
}

func parseFlags() (chosen []benchmark, err error) {
	var d delivery.Options
	length := flag.String("length", "full", "full, quick, or smoke, which judges no figure")
	measures := flag.String("measures", "", "the measures to run, with commas between (default all)")
	flag.StringVar((*string)(&d.LogPlayer), "logplayer", "logplayer", "the product's `binary`")
	flag.StringVar(&d.Kafka, "kafka", "", "the `folder` of Kafka's jars; without it, Kafka is left out")
	flag.StringVar(&d.NATS, "nats", "", "the nats-server `binary`; without it, NATS is left out")
	python := flag.String("python", "python3", "a Python `binary` that has the deltalake, pyarrow and pyspark packages")
	connector := flag.String("spark-kafka", "", "the `folder` of the jars of Spark's Kafka source")
	debezium := flag.String("debezium", "", "the `folder` with Kafka Connect's jars and Debezium's; without it, Debezium is left out")
	flag.IntVar(&d.Rate, "rate", 40, "transactions a second in a paced load")
	warmJVM := flag.Duration("warm-jvm", 0, "how long Kafka works before its first turn (default by the length)")
	results := flag.String("results", "results", "the `folder` for JSON and plots")
	dir := flag.String("dir", "", "a `folder` on the disk to measure (default that of the results, or /var/tmp for root's PostgreSQL)")
	flag.Parse()
	var ok bool
	d.Length, ok = delivery.Lengths[*length]
	if !ok {
		return nil, fmt.Errorf("there is no length %q. Choose from: full, quick, smoke", *length)
	}
	d.WarmJVM = cmp.Or(*warmJVM, d.WarmJVM)
	if d.Rate < 1 {
		return nil, fmt.Errorf("--rate is %d: expected at least 1", d.Rate)
	}
	d.Dir = cmp.Or(*dir, *results) // not the temporary folder, which is often in memory
	p := postgres.Options{Length: postgres.Lengths[*length], Rate: d.Rate, LogPlayer: string(d.LogPlayer), Kafka: d.Kafka, Debezium: *debezium, Dir: d.Dir}
	if os.Geteuid() == 0 {
		p.Dir = cmp.Or(*dir, "/var/tmp") // its servers run as another user, who may not reach the results
	}
	my := mysql.Options{Length: mysql.Lengths[*length], LogPlayer: string(d.LogPlayer), Kafka: d.Kafka, Debezium: *debezium, Dir: d.Dir}
	lake := delta.Options{Length: delta.Lengths[*length], Rate: d.Rate, LogPlayer: string(d.LogPlayer), Python: *python, Dir: d.Dir}
	out := scale.Options{Length: scale.Lengths[*length], Rate: d.Rate, LogPlayer: d.LogPlayer, Kafka: d.Kafka != "", Dir: d.Dir}
	out.WarmJVM = cmp.Or(*warmJVM, out.WarmJVM)
	ads := compute.Options{Length: compute.Lengths[*length], LogPlayer: string(d.LogPlayer), Python: *python, Root: "..", Kafka: d.Kafka, Connector: *connector, Dir: d.Dir, Results: *results}
	for _, name := range strings.FieldsFunc(*measures, func(r rune) bool { return r == ',' || r == ' ' }) {
		switch {
		case slices.Contains(postgres.Measures(), name):
			p.Measures = append(p.Measures, name)
		case slices.Contains(mysql.Measures(), name):
			my.Measures = append(my.Measures, name)
		case slices.Contains(delta.Measures(), name):
			lake.Measures = append(lake.Measures, name)
		case slices.Contains(scale.Measures(), name):
			out.Measures = append(out.Measures, name)
		case slices.Contains(compute.Measures(), name):
			ads.Measures = append(ads.Measures, name)
		default:
			d.Measures = append(d.Measures, name)
		}
	}

	names, known := flag.Args(), []string{"delivery", "postgres", "mysql", "delta", "scale", "compute"}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no benchmark %q. Choose from: %s", name, strings.Join(known, ", "))
		}
	}
	all := len(d.Measures)+len(p.Measures)+len(my.Measures)+len(lake.Measures)+len(out.Measures)+len(ads.Measures) == 0
	for _, b := range []struct {
		benchmark
		measures []string
	}{
		{benchmark{"delivery", &d, &d.Dir, *results, d.Judged, func(ctx context.Context, r *report.Report) error { return delivery.Run(ctx, d, r) }}, d.Measures},
		{benchmark{"postgres", &p, &p.Dir, *results, p.Judged, func(ctx context.Context, r *report.Report) error { return postgres.Run(ctx, &p, r) }}, p.Measures},
		{benchmark{"mysql", &my, &my.Dir, *results, my.Judged, func(ctx context.Context, r *report.Report) error { return mysql.Run(ctx, &my, r) }}, my.Measures},
		{benchmark{"delta", &lake, &lake.Dir, *results, lake.Judged, func(ctx context.Context, r *report.Report) error { return delta.Run(ctx, &lake, r) }}, lake.Measures},
		{benchmark{"scale", &out, &out.Dir, *results, out.Judged, func(ctx context.Context, r *report.Report) error { return scale.Run(ctx, &out, r) }}, out.Measures},
		{benchmark{"compute", &ads, &ads.Dir, *results, ads.Judged, func(ctx context.Context, r *report.Report) error { return compute.Run(ctx, &ads, r) }}, ads.Measures},
	} {
		switch named := len(names) == 0 || slices.Contains(names, b.name); {
		case named && (all || len(b.measures) > 0):
			chosen = append(chosen, b.benchmark)
		case len(b.measures) > 0:
			return nil, fmt.Errorf("%s has no measure %q. bench/README.md lists them", names[0], b.measures[0])
		}
	}
	return chosen, nil
}

func (b benchmark) play(ctx context.Context) error {
	if err := os.MkdirAll(b.results, 0o755); err != nil {
		return err
	}
	parent, err := filepath.Abs(*b.dir)
	if err != nil {
		return err
	}
	*b.dir, err = os.MkdirTemp(parent, "data-")
	if err != nil {
		return err
	}
	r := report.Begin(b.name, b.options)
	err = errors.Join(b.run(ctx, r), os.RemoveAll(*b.dir))
	if len(r.Series) > 0 {
		err = errors.Join(err, r.WriteJSON(b.results), r.WritePlots(b.results), r.Print(os.Stdout))
	}
	switch {
	case err != nil:
		return err
	case !b.judged:
		log.Print("count and order held. A smoke run is too short for its figures to mean anything")
	case r.Short() > 0:
		return fmt.Errorf("%d of the figures fell short", r.Short())
	}
	return nil
}
