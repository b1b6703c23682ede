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
	"strings"
	"syscall"

	"github.com/logplayer/logplayer/bench/delivery"
	"github.com/logplayer/logplayer/bench/internal/floor"
	"github.com/logplayer/logplayer/bench/internal/kafka"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/nats"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/role"
)

func main() {
	role.Play(new(floor.Answerer), new(logplayer.Shards), new(logplayer.TimedDaemon), new(kafka.Consumers), new(nats.Consumers))
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	opts, results, err := parseFlags()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	if err := run(opts, results); err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (opts delivery.Options, results string, err error) {
	length := flag.String("length", "full", "full, quick, or smoke, which judges no figure")
	measures := flag.String("measures", "", "the measures to run, with commas between (default all)")
	flag.StringVar((*string)(&opts.LogPlayer), "logplayer", "logplayer", "the product's `binary`")
	flag.StringVar(&opts.Kafka, "kafka", "", "the `folder` of Kafka's jars; without it, Kafka is left out")
	flag.StringVar(&opts.NATS, "nats", "", "the nats-server `binary`; without it, NATS is left out")
	flag.IntVar(&opts.Rate, "rate", 40, "transactions a second in a paced load")
	warmJVM := flag.Duration("warm-jvm", 0, "how long Kafka works before its first turn (default by the length)")
	flag.StringVar(&results, "results", "results", "the `folder` for JSON and plots")
	flag.StringVar(&opts.Dir, "dir", "", "a `folder` on the disk to measure (default that of the results)")
	flag.Parse()
	for _, name := range flag.Args() {
		if name != "delivery" {
			return opts, "", fmt.Errorf("there is no benchmark %q. Choose from: delivery", name)
		}
	}
	var ok bool
	if opts.Length, ok = delivery.Lengths[*length]; !ok {
		return opts, "", fmt.Errorf("there is no length %q. Choose from: full, quick, smoke", *length)
	}
	opts.WarmJVM = cmp.Or(*warmJVM, opts.WarmJVM)
	if opts.Rate < 1 {
		return opts, "", fmt.Errorf("--rate is %d: expected at least 1", opts.Rate)
	}
	if opts.Dir == "" {
		opts.Dir = results // not the temporary folder, which is often in memory
	}
	opts.Measures = strings.FieldsFunc(*measures, func(r rune) bool { return r == ',' || r == ' ' })
	opts.Dir, err = filepath.Abs(opts.Dir)
	return opts, results, err
}

func run(opts delivery.Options, results string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := os.MkdirAll(results, 0o755); err != nil {
		return err
	}
	if opts.Dir, err = os.MkdirTemp(opts.Dir, "data-"); err != nil {
		return err
	}
	r := report.Begin("delivery", opts)
	err = errors.Join(delivery.Run(ctx, opts, r), os.RemoveAll(opts.Dir))
	if len(r.Series) > 0 {
		err = errors.Join(err, r.WriteJSON(results), r.WritePlots(results), r.Print(os.Stdout))
	}
	switch {
	case err != nil:
		return err
	case !opts.Judged:
		log.Print("count and order held. A smoke run is too short for its figures to mean anything")
	case r.Short() > 0:
		return fmt.Errorf("%d of the figures fell short", r.Short())
	}
	return nil
}
