package kafka

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
)

// A PerfTest is one run of Kafka's own kafka-producer-perf-test, with an idempotent producer.
type PerfTest struct {
	// Warm records are sent first, and only the Timed ones count.
	Warm, Timed, Size int
	// Rate is in records a second, or -1 for a flood.
	Rate       int
	Properties []string
}

// A PerfResult has the tool's figures. It counts latency in whole milliseconds.
type PerfResult struct{ RecordsPerSecond, MeanMilliseconds, P99Milliseconds float64 }

var steadyState = regexp.MustCompile(`(?m)^(\d+) steady state records sent, ([\d.]+) records/sec .*, ([\d.]+) ms avg latency, .* (\d+) ms 99th`)

// Run runs the tool from a folder of jars.
func (p PerfTest) Run(ctx context.Context, jars, addr, topic string) (r PerfResult, err error) {
	args := append([]string{
		"-Duser.language=en", "org.apache.kafka.tools.ProducerPerformance", "--bootstrap-server", addr, "--topic", topic,
		"--num-records", fmt.Sprint(p.Warm + p.Timed), "--warmup-records", fmt.Sprint(p.Warm), "--record-size", fmt.Sprint(p.Size),
		"--throughput", fmt.Sprint(p.Rate), "--command-property", "enable.idempotence=true", "acks=all", "enable.metrics.push=false",
	}, p.Properties...)
	output, err := java(ctx, jars, args...).CombinedOutput()
	if err != nil {
		return r, fmt.Errorf("kafka-producer-perf-test: %w\n%s", err, output)
	}
	match := steadyState.FindStringSubmatch(string(output))
	if match == nil || match[1] != strconv.Itoa(p.Timed) {
		return r, fmt.Errorf("kafka-producer-perf-test has not sent %d records:\n%s", p.Timed, output)
	}
	_, err = fmt.Sscan(match[2]+" "+match[3]+" "+match[4], &r.RecordsPerSecond, &r.MeanMilliseconds, &r.P99Milliseconds)
	return r, err
}
