package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/logplayer/logplayer/internal/player"
)

func serveHTTP(ctx context.Context, listener net.Listener, a *admin) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics{a}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// Ready is about the log alone: a target that is down is no reason to turn producers away.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if s, _ := a.Status(r.Context(), nil); s.GetLog().GetError() != "" {
			http.Error(w, s.GetLog().GetError(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

var (
	firstIndex  = prometheus.NewDesc("logplayer_log_first_index", "Index of the oldest entry in the log.", nil, nil)
	lastIndex   = prometheus.NewDesc("logplayer_log_last_index", "Index of the newest durable entry.", nil, nil)
	targetIndex = prometheus.NewDesc("logplayer_target_index", "Index up to which the target has its part of the log.", []string{"target"}, nil)
	targetState = prometheus.NewDesc("logplayer_target_state", "1 for the state that the target is in, and 0 for the others.", []string{"target", "state"}, nil)
)

// metrics reads the status when it is scraped, so delivery pays nothing for it.
type metrics struct{ admin *admin }

func (metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{firstIndex, lastIndex, targetIndex, targetState} {
		descs <- desc
	}
}

func (m metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value uint64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	s, _ := m.admin.Status(context.Background(), nil)
	if log := s.GetLog(); log.GetName() != "" {
		gauge(firstIndex, log.GetFirst())
		gauge(lastIndex, log.GetLast())
	}
	for _, t := range s.GetTargets() {
		if t.Index != nil {
			gauge(targetIndex, t.GetIndex(), t.GetName())
		}
		for _, state := range player.States {
			var value uint64
			if state == t.GetState() {
				value = 1
			}
			gauge(targetState, value, t.GetName(), state)
		}
	}
}
