//go:build kafka

package kafka

import (
	"strings"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestTheNextWriterKnowsAnOTLPRetry(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.start("", "targets: []").becomes("writer")
	second := s.start("", "targets: []").becomes("standby")
	spans := []*tracepb.Span{{TraceId: []byte("0123456789abcdef"), SpanId: []byte("01234567")}}
	request := &tracepb.TracesData{ResourceSpans: []*tracepb.ResourceSpans{{ScopeSpans: []*tracepb.ScopeSpans{{Spans: spans}}}}}
	export := func(d daemon) error {
		conn := check.Must(rpc.Dial(d.Addr))
		defer conn.Close()
		return conn.Invoke(t.Context(), "/opentelemetry.proto.collector.trace.v1.TraceService/Export", request, new(emptypb.Empty))
	}
	check.Equal(t, grpcstatus.Code(export(second)), codes.Unavailable)
	check.OK(t, export(first))
	check.OK(t, first.Stop(t.Context()))
	check.OK(t, export(second.becomes("writer")))
	check.Equal(t, strings.Count(second.run("read"), "otel_spans"), 1)
}
