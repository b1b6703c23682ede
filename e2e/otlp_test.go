//go:build e2e && postgres

package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
)

// A lossyProxy stands between OTLP's clients and a daemon. It withholds the second answer for each protocol and signal,
// so the client must send again what is durable already. For one signal of each protocol, it kills the daemon too.
type lossyProxy struct {
	*httptest.Server
	mu      sync.Mutex
	answers map[string]int
	kills   int
}

func startLossyProxy(t *testing.T, daemon *proc.Server, httpAddr string) *lossyProxy {
	p := &lossyProxy{answers: map[string]int{}}
	var either, onlyHTTP2 http.Protocols
	either.SetHTTP1(true)
	either.SetUnencryptedHTTP2(true)
	onlyHTTP2.SetUnencryptedHTTP2(true)
	grpcAddr := daemon.Addr
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		addr, transport := httpAddr, &http.Transport{DisableKeepAlives: true}
		if r.ProtoMajor == 2 {
			addr, transport.Protocols = grpcAddr, &onlyHTTP2
		}
		kind := r.Header.Get("Content-Type") + " " + r.URL.Path
		(&httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", addr },
			Transport: transport,
			ErrorLog:  log.New(io.Discard, "", 0),
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
				p.mu.Lock() // which waits for a restart
				defer p.mu.Unlock()
				w.WriteHeader(http.StatusBadGateway)
			},
			ModifyResponse: func(response *http.Response) error {
				body, err := io.ReadAll(response.Body) // with gRPC's trailers
				response.Body = io.NopCloser(strings.NewReader(string(body)))
				p.mu.Lock()
				defer p.mu.Unlock()
				p.answers[kind]++
				if p.answers[kind] != 2 {
					return err
				}
				if strings.Contains(kind, "LogsService") || kind == "application/x-protobuf /v1/traces" || kind == "application/json /v1/metrics" {
					p.kills++
					daemon.Kill()
					if err := daemon.Start(t.Context()); err != nil {
						t.Error(err)
					}
				}
				return io.ErrUnexpectedEOF
			},
		}).ServeHTTP(w, r)
	}))
	p.Config.Protocols = &either
	p.Start()
	t.Cleanup(p.Close)
	return p
}

// countTelemetry prints, for each Delta table and protocol, how many rows there are and how many numbers they have.
const countTelemetry = `
import sys, deltalake, pyarrow
for folder in sys.argv[1:]:
    for name in ["otel_logs", "otel_spans", "otel_metrics"]:
        query = "SELECT count(*) AS a, count(DISTINCT attributes) AS b FROM t WHERE service_name <> 'edge' GROUP BY service_name"
        rows = pyarrow.table(deltalake.QueryBuilder().register("t", deltalake.DeltaTable(f"{folder}/{name}")).execute(query).read_all())
        print(*(f"{row['a']}/{row['b']}" for row in rows.to_pylist()), end=" ")
`

// sameTelemetry compares the Delta tables' rows of the samples with those that were put into the log.
const sameTelemetry = `
import datetime, decimal, json, sys, deltalake, pyarrow
def plain(value, name=""):
    if isinstance(value, dict):
        return {k: plain(v, k) for k, v in value.items() if v is not None and k != "id" and k[0] != "_"}
    if isinstance(value, list):
        return [plain(v) for v in value]
    if isinstance(value, datetime.datetime):
        return value.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if isinstance(value, float) and value - value != 0:
        return json.dumps(value)
    if name.endswith(("attributes", "_json")):
        return json.loads(value)
    return int(value) if isinstance(value, decimal.Decimal) else value
for folder in sys.argv[2:]:
    for name in ["otel_logs", "otel_spans", "otel_metrics"]:
        rows = pyarrow.table(deltalake.DeltaTable(f"{folder}/{name}").scan()).to_pylist()
        got = [plain(row) for row in sorted(rows, key=lambda row: row["id"]) if row["service_name"] == "edge"]
        want = [{k: v for k, v in json.loads(line).items() if k != "id"} for line in open(f"{sys.argv[1]}/{name}.rows.jsonl", encoding="utf-8")]
        assert got == want, (got, want)
        print(len(got), end=" ")
`

func TestOTLPThroughKillsIntoEveryStore(t *testing.T) {
	t.Parallel()
	const rounds, size = 4, 100
	s, database, httpAddr := newSite(t), pgtest.Start(t, "fsync = off").URL("postgres"), check.Must(proc.FreeAddrs(1))[0]
	check.OK(t, os.WriteFile(s.path("/etc/logplayer/logplayer.yaml"), fmt.Appendf(nil, `
http: %s
targets:
  - {name: changes, url: "delta://%s/changes/{table}", commit_interval: 20ms}
  - {name: lake, url: "delta://%[2]s/lake/{table}", rows: latest, commit_interval: 20ms}
  - {name: db, url: %q}`, httpAddr, s.root, database), 0o600))
	s.systemctl("start", "logplayer")

	proxy := startLossyProxy(t, s.service("logplayer"), httpAddr)
	sender := "import os; os.environ['OTEL_EXPORTER_OTLP_COMPRESSION'] = 'gzip'\n" + string(check.Must(os.ReadFile("testdata/telemetry.py")))
	runPython(t, sender, proxy.URL, fmt.Sprint(rounds), fmt.Sprint(size))
	proxy.Close()
	check.Equal(t, []int{proxy.kills, len(proxy.answers)}, []int{3, 9})

	samples := check.Must(filepath.Abs("../internal/ingest/otlp/testdata"))
	for table, path := range map[string]string{"otel_logs": "logs", "otel_spans": "traces", "otel_metrics": "metrics"} {
		s.must(fmt.Sprintf("curl --fail-with-body -H 'Content-Type: application/json' --data-binary @%s/%s.json http://%s/v1/%s", samples, table, httpAddr, path))
	}
	s.must("logplayer wait --timeout 1m")
	each := fmt.Sprintf("%d/%[1]d", rounds*size)
	check.Equal(t, runPython(t, countTelemetry, s.root+"/changes", s.root+"/lake"), strings.TrimSpace(strings.Repeat(each+" ", 18)))
	check.Equal(t, runPython(t, sameTelemetry, samples, s.root+"/changes", s.root+"/lake"), "2 1 5 2 1 5")

	for query, want := range map[string]string{
		`SELECT DISTINCT count(*) || '/' || count(DISTINCT attributes->>'n') FROM (SELECT 1 AS signal, service_name, attributes FROM otel_logs UNION ALL
			SELECT 2, service_name, attributes FROM otel_spans UNION ALL SELECT 3, service_name, attributes FROM otel_metrics) r
			WHERE service_name <> 'edge' GROUP BY signal, service_name`: each,
		`SELECT count(*) FROM otel_logs l JOIN otel_spans s USING (trace_id, span_id) WHERE l.attributes->>'n' = s.attributes->>'n'`: fmt.Sprint(3 * rounds * size),
		`SELECT count(DISTINCT type) || ' ' || count(*) FROM otel_metrics m JOIN (SELECT span_id FROM otel_spans) s
			ON s.span_id = m.exemplars->0->>'span_id' WHERE service_name <> 'edge'`: fmt.Sprint("4 ", 3*rounds*size),
		`SELECT concat_ws(' ', body, time_unix_nano, attributes::jsonb->'least', attributes::jsonb->>'nul�00') FROM otel_logs
			WHERE service_name = 'edge' AND body IS NOT NULL`: "a�00b�ED�A0�BD 1800000000123456789 -9223372036854775808 a�00b",
		`SELECT concat_ws(' ', events->0->'time_unix_nano', events->0->'attributes'->'bytes') FROM otel_spans
			WHERE service_name = 'edge'`: `18446744073709551615 {"$bytes": "AP8="}`,
		`SELECT string_agg(concat_ws(' ', value_double, value_int, max, bucket_counts, quantiles->0->>'value'), ',' ORDER BY name) FROM otel_metrics
			WHERE service_name = 'edge'`: "NaN,9223372036854775807,Infinity [0, 18446744073709551615],,NaN",
	} {
		check.Equal(t, pgtest.SQL(t, database, query), want)
	}
}

func TestOTLPPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.stands("python3 ", check.Must(filepath.Abs("../.tools/venv/bin/python3"))+" ")
	blocks := s.pageBlocks("otlp.md")
	s.serveAsTyped(blocks[0])
	check.OK(t, os.WriteFile(s.root+"/app.py", []byte(blocks[1]), 0o600))
	check.OK(t, os.WriteFile(s.root+"/typed.sh", []byte(blocks[2]), 0o600))
	check.Contains(t, s.must("sh -e typed.sh"), `[{'service_name': 'shop', 'name': 'checkout', 'attributes': '{"items":3}'}]`)
}
