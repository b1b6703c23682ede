package otlp_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/ingest/otlp"
	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	*testing.T
	*daemontest.Daemon
	conn  *grpc.ClientConn
	token string
}

func start(t *testing.T, config string) *rig {
	r := &rig{T: t, Daemon: daemontest.Start(t, "http: "+check.Must(proc.FreeAddrs(1))[0]+"\n"+config)}
	r.conn = check.Must(rpc.Dial(r.Config.Listen))
	t.Cleanup(func() { r.conn.Close() })
	return r
}

const fineTime = 1_800_000_000_123_456_789

// logsAt returns a request with records of one time, whose resource has a text.
func logsAt(unixNano uint64, records int, resource string) *logspb.LogsData {
	scope := new(logspb.ScopeLogs)
	for range records {
		scope.LogRecords = append(scope.LogRecords, &logspb.LogRecord{TimeUnixNano: unixNano, Body: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: "a"}}})
	}
	return &logspb.LogsData{ResourceLogs: []*logspb.ResourceLogs{{SchemaUrl: resource, ScopeLogs: []*logspb.ScopeLogs{scope}}}}
}

func (r *rig) call(ctx context.Context, data proto.Message, options ...grpc.CallOption) error {
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+r.token)
	return r.conn.Invoke(ctx, otlp.Methods()[0], data, new(emptypb.Empty), append(options, grpc.WaitForReady(true))...)
}

// post returns the status, the type and the body of the answer. Headers are pairs.
func (r *rig) post(path string, body io.Reader, headers ...string) string {
	request := check.Must(http.NewRequest(http.MethodPost, "http://"+r.Config.HTTP+path, body))
	request.Header = http.Header{"Content-Type": {"application/x-protobuf"}, "Authorization": {"Bearer " + r.token}}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	defer http.DefaultClient.CloseIdleConnections()
	response, err := http.DefaultClient.Do(request)
	check.OK(r, err)
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", response.Header.Get("Content-Type"), " ", string(check.Must(io.ReadAll(response.Body))))
}

func encoded(data proto.Message) io.Reader { return bytes.NewReader(check.Must(proto.Marshal(data))) }

// packed returns a body whose length is not announced.
func packed(body io.Reader) io.Reader {
	var b bytes.Buffer
	w := check.Must(gzip.NewWriterLevel(&b, gzip.BestSpeed))
	check.Must(io.Copy(w, body))
	check.Must(0, w.Close())
	return io.MultiReader(&b)
}

// entries returns how many rows each of the log's entries has, and checks that no two rows share a key.
func (r *rig) entries() (sizes []int) {
	log, keys := remote.Over(r.conn), map[string]bool{}
	d := check.Must(log.Describe(r.Context(), 0))
	for s, err := range log.Read(r.Context(), d.Base, d.End.Index(), nil) {
		check.OK(r, err)
		for e := range s.Entries() {
			sizes = append(sizes, 0)
			for m := range e.Mutations() {
				check.Equal(r, keys[string(m.Key())], false)
				keys[string(m.Key())] = true
				sizes[len(sizes)-1]++
			}
		}
	}
	return sizes
}

func (r *rig) tables() []*pb.Schema {
	return check.Must(pb.NewLogClient(r.conn).GetTables(r.Context(), new(pb.GetTablesRequest))).GetSchemas()
}

const accepted = "200 application/x-protobuf "

func TestARetryIsAppendedOnceOnAnyTransportAndAnyNode(t *testing.T) {
	r := start(t, "log: {name: second}\npool: {first: main}")
	check.Equal(t, r.post("/v1/logs", nil), accepted)
	check.Equal(t, r.post("/v1/traces", strings.NewReader("{}"), "Content-Type", "application/json; charset=utf-8"), "200 application/json {}")
	check.Equal(t, len(r.tables()), 0)

	data := logsAt(fineTime, 3, "")
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() { check.OK(t, r.call(t.Context(), data)) })
	}
	senders.Wait()
	r.Restart(t)
	check.OK(t, r.call(t.Context(), data, grpc.UseCompressor("gzip")))
	check.Equal(t, r.post("/v1/logs", encoded(data)), accepted)
	check.Equal(t, r.post("/v1/logs", packed(encoded(data)), "Content-Encoding", "gzip"), accepted)
	for range 2 { // by a coarse clock, equal requests may both be new
		check.OK(t, r.call(t.Context(), logsAt(1_800_000_000_123_000_000, 1, "")))
	}
	check.Equal(t, r.entries(), []int{3, 1, 1})
	check.Equal(t, len(r.tables()), 1)
}

func TestWhatCanNeverBeTakenIsNotToBeRetried(t *testing.T) {
	r := start(t, "")
	large, wide := logsAt(fineTime, 1, strings.Repeat("x", 18<<20)), logsAt(fineTime, 20, strings.Repeat("x", 1<<20))
	for cause, err := range map[string]error{
		"over the limit of 17 MiB":      r.call(t.Context(), large),
		"unpacked, the request is over": r.call(t.Context(), large, grpc.UseCompressor("gzip")),
		"the rows, each with":           r.call(t.Context(), wide),
	} {
		check.Error(t, err, cause)
		check.Equal(t, status.Code(err) == codes.ResourceExhausted && len(status.Convert(err).Details()) == 0, true)
	}
	check.Contains(t, r.post("/v1/logs", encoded(large), "Expect", "100-continue"), "413 application/x-protobuf", "limit of 16 MiB")
	check.Contains(t, r.post("/v1/logs", io.MultiReader(bytes.NewReader(make([]byte, 16<<20+1)))), "413 ", "limit of 16 MiB")
	check.Contains(t, r.post("/v1/logs", packed(encoded(large)), "Content-Encoding", "gzip"), "413 ", "unpacked")
	check.Contains(t, r.post("/v1/logs", strings.NewReader("this is no gzip"), "Content-Encoding", "gzip"), "400 ", "not gzip")
	check.Contains(t, r.post("/v1/logs", nil, "Content-Encoding", "rot13"), "415 ", "rot13")
	check.Contains(t, r.post("/v1/logs", nil, "Content-Type", "text/plain"), "415 ", "application/json")
	check.Contains(t, r.post("/v1/logs", nil, "Sec-Fetch-Site", "cross-site"), "403 ")
	var failure struct{ Message string }
	answer, isRefused := strings.CutPrefix(r.post("/v1/logs", strings.NewReader("{"), "Content-Type", "application/json"), "400 application/json ")
	check.Equal(t, isRefused && json.Unmarshal([]byte(answer), &failure) == nil, true)
	check.Contains(t, failure.Message, "not an OTLP request")
	check.Equal(t, r.entries(), nil)
	check.Eventually(t, time.Minute, "the byte budget to be free", func() bool {
		return check.Must(pb.NewAdminClient(r.conn).Status(t.Context(), new(pb.StatusRequest))).GetDaemon().GetBufferedBytes().GetUsed() == 0
	})

	unknown := strings.NewReader(`{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"m","ofALaterType":{}}]}]}]}`)
	check.Contains(t, r.post("/v1/metrics", unknown, "Content-Type", "application/json"), `200 application/json {"partialSuccess":{"errorMessage":"the metric \"m\"`)
	player := start(t, "log: {url: 'grpc://"+r.Config.Listen+"'}")
	check.Contains(t, player.post("/v1/logs", encoded(logsAt(fineTime, 1, ""))), "421 ", "only plays the log")
}

func TestWhatAnOperatorCanFixIsToBeRetried(t *testing.T) {
	r := start(t, "targets: [{name: kv, url: bolt://kv}]")
	log, admin, data := pb.NewLogClient(r.conn), pb.NewAdminClient(r.conn), logsAt(fineTime, 1, "")
	isUnavailable := func(cause string) {
		t.Helper()
		err := r.call(t.Context(), data)
		check.Error(t, err, cause)
		check.Equal(t, status.Code(err), codes.Unavailable)
		check.Contains(t, r.post("/v1/logs", encoded(data)), "503 ", cause)
	}
	check.Must(log.CreateTable(t.Context(), &pb.CreateTableRequest{Schema: &pb.Schema{Table: "otel_logs", Columns: []*pb.Column{{Name: "body", Type: "long"}}}}))
	isUnavailable("logplayer table drop otel_logs")
	check.Must(log.DropTable(t.Context(), &pb.DropTableRequest{Table: "otel_logs"}))
	check.Must(admin.Drain(t.Context(), new(pb.DrainRequest)))
	isUnavailable("drained")
	check.Must(admin.Drain(t.Context(), &pb.DrainRequest{Cancel: true}))
	check.OK(t, r.call(t.Context(), data))
	check.Equal(t, r.entries(), []int{1})
}

func TestAFullLogHoldsRequestsBackWithinTheByteBudget(t *testing.T) {
	r := start(t, "log: {max_bytes: 1MiB}\ntargets: [{name: kv, url: bolt://kv}]")
	admin := pb.NewAdminClient(r.conn)
	check.Must(admin.Act(t.Context(), &pb.ActRequest{Action: pb.Action_ACTION_PAUSE, Name: "kv"}))
	const requests = 8
	answered := make(chan error, requests)
	for i := range uint64(requests) {
		go func() { answered <- r.call(t.Context(), logsAt(fineTime+i, 1, strings.Repeat("x", 200<<10))) }()
	}
	check.Eventually(t, time.Minute, "requests that wait for room", func() bool {
		s := check.Must(admin.Status(t.Context(), new(pb.StatusRequest)))
		return len(answered) >= 4 && s.GetDaemon().GetBufferedBytes().GetUsed() >= 2*200<<10
	})
	check.Equal(t, len(answered) < requests, true)
	check.Must(admin.Act(t.Context(), &pb.ActRequest{Action: pb.Action_ACTION_RESUME, Name: "kv"}))
	for range requests {
		check.OK(t, <-answered)
	}
	check.Equal(t, check.Must(admin.Wait(t.Context(), new(pb.WaitRequest))).GetIndex(), requests)
}

func TestATableOfTheUsersOwnGainsTheColumns(t *testing.T) {
	r := start(t, "tables: [{name: otel_logs, columns: 'mine:long', key: [mine], dead_letters: refused}]")
	check.OK(t, r.call(t.Context(), logsAt(fineTime, 1, "")))
	table := r.tables()[0]
	check.Equal(t, []string{table.GetColumns()[0].GetName(), table.GetColumns()[1].GetName(), table.GetKey()[0]}, []string{"mine", "id", "mine"})
	counts := check.Must(pb.NewAdminClient(r.conn).Status(t.Context(), new(pb.StatusRequest))).GetTables()
	check.Equal(t, counts[0].GetDead(), 1)
}

func TestItNeedsTheRightAppend(t *testing.T) {
	t.Setenv("APP", "the-token-for-append")
	t.Setenv("OPS", "the-token-for-the-rest")
	r := start(t, "tokens: [{name: app, env: APP, rights: [append]}, {name: ops, env: OPS, rights: [read, admin]}]")
	for token, want := range map[string]string{"": "Unauthenticated 401", "the-token-for-the-rest": "PermissionDenied 403", "the-token-for-append": "OK 200"} {
		r.token = token
		for i, path := range []string{"/v1/logs", "/v1/traces", "/v1/metrics"} {
			ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token)
			err := r.conn.Invoke(ctx, otlp.Methods()[i], new(emptypb.Empty), new(emptypb.Empty))
			check.Equal(t, fmt.Sprint(status.Code(err), " ", r.post(path, nil)[:3]), want)
		}
	}
}
