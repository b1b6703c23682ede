// Package report holds a run's figures, and writes them as tables, JSON and plots.
package report

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/logplayer/logplayer/bench/internal/usage"
)

// A Report is one run of one benchmark.
type Report struct {
	Benchmark string    `json:"benchmark"`
	Began     time.Time `json:"began"`
	Machine   Machine   `json:"machine"`
	Options   any       `json:"options"`
	Series    []*Series `json:"series"`
	Rows      []Row     `json:"rows"`
}

// Begin returns an empty report.
func Begin(benchmark string, options any) *Report {
	return &Report{Benchmark: benchmark, Began: time.Now(), Machine: thisMachine(), Options: options}
}

// Milliseconds is the unit of a series of latencies.
const Milliseconds = "ms"

// A Series is the samples of one system in one measure, over all its turns.
type Series struct {
	Measure string `json:"measure"`
	Name    string `json:"name"`
	Unit    string `json:"unit"`
	Load    Load   `json:"load,omitzero"`

	Median float64 `json:"median"`
	Mean   float64 `json:"mean"`
	P99    float64 `json:"p99"`
	// Turns holds the median of each turn, which shows how far a figure can be trusted.
	Turns   []float64   `json:"turns"`
	Usage   usage.Usage `json:"usage,omitzero"`
	Samples []float64   `json:"samples"` // sorted
}

// A Load makes a series of latencies one point of a line, in a plot of latency against load.
type Load struct {
	Line               string  `json:"line"`
	MegabytesPerSecond float64 `json:"megabytes_per_second"`
}

// New adds an empty series.
func (r *Report) New(measure, name, unit string) *Series {
	s := &Series{Measure: measure, Name: name, Unit: unit}
	r.Series = append(r.Series, s)
	return s
}

// Add adds a turn, which must have samples.
func (s *Series) Add(u usage.Usage, samples ...float64) {
	s.Usage.Add(u)
	s.Turns = append(s.Turns, quantile(slices.Sorted(slices.Values(samples)), 0.5))
	s.Samples = append(s.Samples, samples...)
	slices.Sort(s.Samples)
	sum := 0.0
	for _, sample := range s.Samples {
		sum += sample
	}
	s.Median, s.Mean, s.P99 = quantile(s.Samples, 0.5), sum/float64(len(s.Samples)), quantile(s.Samples, 0.99)
}

// AddTimes is Add for a series in Milliseconds.
func (s *Series) AddTimes(u usage.Usage, times ...time.Duration) {
	samples := make([]float64, len(times))
	for i, t := range times {
		samples[i] = float64(t) / float64(time.Millisecond)
	}
	s.Add(u, samples...)
}

// quantile goes by nearest rank, so that it is always a sample.
func quantile(sorted []float64, q float64) float64 {
	return sorted[max(int(math.Ceil(q*float64(len(sorted))))-1, 0)]
}

// WriteJSON writes the whole report into the folder.
func (r *Report) WriteJSON(dir string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, r.Benchmark+".json"), append(text, '\n'), 0o644)
}
