// Package compute is the benchmark of one job on the log, as stages and in Spark: examples/adcounts.
// README.md, one folder up, gives the method.
package compute

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/internal/base/proc"
)

// patience keeps a broken measure from hanging.
const patience = 10 * time.Minute

// Options configure a run.
type Options struct {
	Length
	// Measures are the names of those to run, or none for all.
	Measures []string
	// LogPlayer is the product's binary, and Python one that has pyspark.
	LogPlayer, Python string
	// Root is the repository.
	Root string
	// Kafka and Connector are the folders of jars for the broker and for Spark's source. Without them,
	// Kafka is left out.
	Kafka, Connector string
	// Dir is on the disk to measure, and Results is for the plot over time.
	Dir, Results string
}

type run struct {
	*Options
	*report.Report
	input
}

var measures = report.Measures[*run]{
	{Name: "adcounts", Run: (*run).adcounts},
	{Name: "scan", Run: (*run).scan},
}

// Measures returns the names of all measures.
func Measures() []string { return measures.Names() }

// Run adds the measures to the report. After an error, it holds those that were finished.
func Run(ctx context.Context, opts *Options, out *report.Report) (err error) {
	r := &run{Options: opts, Report: out}
	r.Root, err = filepath.Abs(r.Root)
	if err != nil {
		return err
	}
	if _, err := output(exec.CommandContext(ctx, "go", "build", "-C", r.example(""), "-o", r.Dir, "./...")); err != nil {
		return err
	}
	r.input, err = generate(ctx, r.Dir)
	if err != nil {
		return err
	}
	return measures.Run(ctx, r, out, opts.Measures, patience)
}

func (r *run) example(file string) string { return filepath.Join(r.Root, "examples/adcounts", file) }

// python returns a command that runs a Spark program in dir, with the example's settings. Its JVM
// ends when it does.
func (r *run) python(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.Python, args...)
	cmd.Dir, cmd.SysProcAttr = dir, proc.ChildAttributes()
	cmd.Env = append(os.Environ(), "PYSPARK_PYTHON="+r.Python, "PYTHONPATH="+filepath.Join(r.Root, "python/src"),
		"SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_DIRS="+dir,
		fmt.Sprintf("PYSPARK_SUBMIT_ARGS=--properties-file %q --driver-memory 2g pyspark-shell", r.example("spark.conf")))
	return cmd
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd.Path, err, &stderr)
	}
	return out, nil
}
