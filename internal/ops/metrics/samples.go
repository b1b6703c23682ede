package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("logplayer_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("logplayer_"+name, help, labels, nil), prometheus.CounterValue}
}

// samples is the prometheus.Collector of one scrape.
type samples []prometheus.Metric

func (s *samples) set(m metric, value float64, labels ...string) {
	*s = append(*s, prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...))
}

// setByState gives each known state a sample, be it 0, and any other state that has a value.
func (s *samples) setByState(m metric, name string, known []string, values map[string]float64) {
	for _, state := range known {
		s.set(m, values[state], name, state)
	}
	for state, value := range values {
		if !slices.Contains(known, state) {
			s.set(m, value, name, state)
		}
	}
}

// Describe sends nothing, since which metrics there are depends on what is known.
func (samples) Describe(chan<- *prometheus.Desc) {}

func (s samples) Collect(out chan<- prometheus.Metric) {
	for _, sample := range s {
		out <- sample
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
