package metrics_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/logplayer/logplayer/internal/ops/metrics"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func scrape(t *testing.T, status string) string {
	var response pb.StatusResponse
	check.OK(t, prototext.Unmarshal([]byte(status), &response))
	w := httptest.NewRecorder()
	metrics.Handler(func(context.Context) *pb.StatusResponse { return &response }).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	check.Equal(t, w.Code, http.StatusOK)
	return w.Body.String()
}

func TestEachFactHasItsMetric(t *testing.T) {
	text := scrape(t, `
		daemon {version: "v" reload_error: "no" certificate_expiry_unix_nano: 1000000000 denied_calls: 2 drain: "draining"
			connections {used: 3 limit: 4 reached: 5} streams {used: 6 limit: 7 reached: 8} buffered_bytes {used: 9 limit: 10 reached: 11}}
		log {name: "main" role: "writer" first: 12 last: 13 storage {bytes: 14 max_bytes: 15 held_bytes: 16 written_bytes: 17 seconds_until_full: 18
			producers: 19 holds {name: "chosen by a client" index: 20} holds {index: 99}}}
		producers {name: "chosen by a client"}
		targets {name: "a\"\n" state: "paused" index: 21 pending: 22 pending_age_seconds: 0.5 sent_bytes: 23 failures: 24 seconds_until_trimmed: 29}
		sources {name: "s" state: "copying" lsn: "0/19" lag_bytes: 26 tables {name: "one of many" state: "refused"} tables {state: "refused"}
			tables {state: "copying" copied_rows: 27 estimated_rows: 28}}
		tables {name: "events" rescued: 30 dead: 31}
		targets {name: "b" state: "new"}`)
	for line := range strings.Lines(`build_info{version="v"} 1
		config_last_reload_successful 0
		certificate_expiry_timestamp_seconds 1
		denied_calls_total 2
		connections 3
		max_connections 4
		limit_reached_total{limit="connections"} 5
		streams 6
		max_streams 7
		limit_reached_total{limit="streams"} 8
		buffered_bytes 9
		max_buffered_bytes 10
		limit_reached_total{limit="buffered_bytes"} 11
		log_up 1
		log_role{log="main",role="writer"} 1
		log_role{log="main",role="standby"} 0
		log_drain_state{log="main",state="draining"} 1
		log_drain_state{log="main",state="drained"} 0
		target_until_trimmed_seconds{target="a\"\n"} 29
		log_first_index 12
		log_last_index 13
		log_size_bytes 14
		log_max_bytes 15
		log_held_bytes 16
		log_written_bytes_total 17
		log_until_full_seconds 18
		log_producers 19
		log_oldest_hold_index 20
		source_state{source="s",state="copying"} 1
		source_state{source="s",state="halted"} 0
		source_lsn_bytes{source="s"} 25
		source_lag_bytes{source="s"} 26
		source_tables{source="s",state="refused"} 2
		source_tables{source="s",state="diverged"} 0
		source_copied_rows{source="s"} 27
		source_estimated_rows{source="s"} 28
		table_rescued_records_total{table="events"} 30
		table_dead_records_total{table="events"} 31
		target_index{target="a\"\n"} 21
		target_pending_entries{target="a\"\n"} 22
		target_pending_age_seconds{target="a\"\n"} 0.5
		target_sent_bytes_total{target="a\"\n"} 23
		target_failures_total{target="a\"\n"} 24
		target_state{state="paused",target="a\"\n"} 1
		target_state{state="live",target="a\"\n"} 0
		target_state{state="new",target="b"} 1`) {
		check.Contains(t, text, "\nlogplayer_"+strings.TrimSpace(line)+"\n")
	}
	check.Contains(t, text, "\ngo_goroutines ", "\nprocess_resident_memory_bytes ")
	check.Equal(t, strings.Contains(text, "chosen by a client") || strings.Contains(text, "one of many"), false)
}

func TestWhatIsNotKnownHasNoSample(t *testing.T) {
	text := scrape(t, `log {first: 1 error: "away"} targets {name: "a" state: "suspended"} sources {name: "s" state: "suspended"}`)
	check.Contains(t, text, "\nlogplayer_log_up 0\n")
	for _, part := range []string{"_index", "_pending_", "log_size", "until_full", "until_trimmed", "log_role", "drain", "certificate", "source_lsn", "source_lag"} {
		if strings.Contains(text, part) {
			t.Errorf("a metric with %q in its name is there", part)
		}
	}
}
