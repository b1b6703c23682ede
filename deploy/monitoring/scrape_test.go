//go:build e2e && postgres

package monitoring_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/ops/metrics"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func run(t *testing.T, stdin string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// scrape returns the metrics of a real daemon that has a certificate, a source and a filling log,
// since some metrics exist only then.
func scrape(t *testing.T) (metrics string) {
	folder := t.TempDir()
	path := func(name string) string { return filepath.Join(folder, name) }
	binary := path("logplayer")
	run(t, "", "go", "build", "-o", binary, "../../cmd/logplayer")
	securetest.NewAuthority(path("ca")).Issue(path("daemon"), "daemon", time.Hour)
	cluster, err := proc.StartCluster(t.Context(), binary, folder, proc.ReferenceShards(binary, folder, 2),
		"http: 127.0.0.1:0\ntls: {cert: daemon.crt, key: daemon.key}\n"+
			"sources: [{name: shop, outbox: [mail], url: '"+pgtest.Start(t).URL("postgres")+"'}]\n")
	check.OK(t, err)
	defer cluster.Kill()
	cluster.Shards[1].Kill()

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read(path("ca.crt"))))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	addr := regexp.MustCompile(`http=(\S+)`).FindStringSubmatch(cluster.Daemon.Output())[1]
	check.Eventually(t, time.Minute, "a log that is filling", func() bool {
		run(t, `{"table":"t","value":1,"partition":"all"}`, binary, "append", "--addr", cluster.Daemon.Addr, "--tls-ca", path("ca.crt"))
		response, err := client.Get("https://" + addr + "/metrics")
		check.OK(t, err)
		defer response.Body.Close()
		metrics = string(check.Must(io.ReadAll(response.Body)))
		return strings.Contains(metrics, "\nlogplayer_log_until_full_seconds ") && strings.Contains(metrics, "\nlogplayer_target_index{") &&
			strings.Contains(metrics, "\nlogplayer_source_lag_bytes{")
	})
	return metrics
}

// kafkaScrape returns the metrics of a status that only a daemon on Kafka, with a topic as its source, has.
func kafkaScrape() string {
	status := &pb.StatusResponse{Targets: []*pb.TargetStatus{{Name: "kv", State: "paused", SecondsUntilTrimmed: new(1.0)}}}
	status.Sources = []*pb.SourceStatus{{Name: "clicks", State: "live", Position: "7", LagRecords: new(uint64(1))}}
	w := httptest.NewRecorder()
	metrics.Handler(func(context.Context) *pb.StatusResponse { return status }).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

// dashboardQueries returns the queries of the panels and the variables, as Prometheus gets them.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	text := strings.NewReplacer("$__rate_interval", "1m", "$instance", ".*", "$target", ".*").Replace(read("dashboard.json"))
	check.OK(t, json.Unmarshal([]byte(text), &dashboard))
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((.*), \w+\)$`).FindStringSubmatch(variable.Query)[1])
		}
	}
	return queries
}

func TestDashboardQueriesParse(t *testing.T) {
	var rules []map[string]string
	for _, query := range dashboardQueries(t) {
		rules = append(rules, map[string]string{"record": "query", "expr": query})
	}
	file := filepath.Join(t.TempDir(), "rules.json")
	check.OK(t, os.WriteFile(file, check.Must(json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})), 0o600))
	run(t, "", "promtool", "check", "rules", "--lint=none", file)
}

// notMetric matches all that has letters in a query, other than the names of metrics.
var notMetric = regexp.MustCompile(`\{.*?\}|\[.*?\]|\b(by|on|ignoring) \(.*?\)|\w+\(|\b(and|or|unless|sum|max)\b`)

func TestAgainstARealScrape(t *testing.T) {
	metrics, onKafka := scrape(t), kafkaScrape()
	run(t, metrics, "promtool", "check", "metrics")
	run(t, onKafka, "promtool", "check", "metrics")

	exists := map[string]bool{"up": true} // Prometheus adds this one
	for _, name := range regexp.MustCompile(`(?m)^\w+`).FindAllString(metrics+onKafka, -1) {
		exists[name] = true
		if strings.HasPrefix(name, "logplayer_") {
			check.Contains(t, read("../../docs/monitoring.md"), "`"+name+"`")
		}
	}
	queries := dashboardQueries(t)
	for _, r := range alerts(t) {
		queries = append(queries, r.Expr)
	}
	for _, query := range queries {
		names := regexp.MustCompile(`[a-zA-Z_]\w*`).FindAllString(notMetric.ReplaceAllString(query, " "), -1)
		if len(names) == 0 {
			t.Errorf("%s uses no metric", query)
		}
		for _, name := range names {
			if !exists[name] {
				t.Errorf("%s is not in a scrape, and is used by %s", name, query)
			}
		}
	}
}
