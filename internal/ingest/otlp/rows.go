package otlp

import (
	"cmp"
	"math"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// eachRow calls take with the row of each log record, span or data point, until that fails. A row lasts for the call,
// and its id is the request's with its number. The warning names what could not become a row.
func eachRow(data proto.Message, requestID string, take func(row []byte) error) (warning string, err error) {
	w := rowWriter{requestID: requestID, take: take}
	switch data := data.(type) {
	case *logspb.LogsData:
		w.logs(data)
	case *tracepb.TracesData:
		w.spans(data)
	case *metricspb.MetricsData:
		w.metrics(data)
	}
	return w.warning, w.err
}

// A rowWriter flattens a request. It writes the members of a resource, a scope and a metric once for all their rows.
type rowWriter struct {
	requestID string
	take      func(row []byte) error

	row, resource, scope, metric object
	rows                         uint64
	warning                      string
	err                          error // after which it makes no more rows
}

func (w *rowWriter) setResource(r *resourcepb.Resource, schemaURL string) {
	w.resource = w.resource[:0]
	o := &w.resource
	for _, a := range r.GetAttributes() {
		if a.GetKey() == "service.name" {
			o.text("service_name", a.GetValue().GetStringValue())
			break
		}
	}
	o.attributes("resource_attributes", r.GetAttributes())
	o.dropped("resource_dropped_attributes_count", r.GetDroppedAttributesCount())
	structs(o, "resource_entity_refs", r.GetEntityRefs(), func(e *commonpb.EntityRef) {
		o.text("schema_url", e.GetSchemaUrl())
		o.text("type", e.GetType())
		list(o, "id_keys", e.GetIdKeys(), o.quote)
		list(o, "description_keys", e.GetDescriptionKeys(), o.quote)
	})
	o.text("resource_schema_url", schemaURL)
}

func (w *rowWriter) setScope(s *commonpb.InstrumentationScope, schemaURL string) {
	w.scope = w.scope[:0]
	w.scope.text("scope_name", s.GetName())
	w.scope.text("scope_version", s.GetVersion())
	w.scope.attributes("scope_attributes", s.GetAttributes())
	w.scope.dropped("scope_dropped_attributes_count", s.GetDroppedAttributesCount())
	w.scope.text("scope_schema_url", schemaURL)
}

// An item is a log record, a span or a data point.
type item interface {
	GetAttributes() []*commonpb.KeyValue
	GetFlags() uint32
}

// addRows makes a row of each item, to which add gives the members of its signal.
func addRows[T item](w *rowWriter, items []T, add func(*object, T)) {
	for i := 0; i < len(items) && w.err == nil; i++ {
		w.row = append(append(append(w.row[:0], `{"id":"`...), w.requestID...), '-')
		w.row.writeUnsigned(w.rows)
		w.row.write(`"`)
		add(&w.row, items[i])
		w.row.attributes("attributes", items[i].GetAttributes())
		w.row.unsigned("flags", uint64(items[i].GetFlags()))
		w.row = append(append(append(append(w.row, w.metric...), w.resource...), w.scope...), '}')
		w.rows++
		w.err = w.take(w.row)
	}
}

func (w *rowWriter) logs(data *logspb.LogsData) {
	for _, resource := range data.GetResourceLogs() {
		w.setResource(resource.GetResource(), resource.GetSchemaUrl())
		for _, scope := range resource.GetScopeLogs() {
			w.setScope(scope.GetScope(), scope.GetSchemaUrl())
			addRows(w, scope.GetLogRecords(), addLogRecord)
		}
	}
}

func addLogRecord(o *object, r *logspb.LogRecord) {
	o.time(cmp.Or(r.GetTimeUnixNano(), r.GetObservedTimeUnixNano()))
	o.nanoseconds("time_unix_nano", r.GetTimeUnixNano())
	o.nanoseconds("observed_time_unix_nano", r.GetObservedTimeUnixNano())
	o.signed("severity_number", int64(r.GetSeverityNumber()))
	o.text("severity_text", r.GetSeverityText())
	o.text("event_name", r.GetEventName())
	switch r.GetBody().GetValue().(type) {
	case nil:
	case *commonpb.AnyValue_StringValue:
		o.name("body")
		o.writeValue(r.GetBody())
	default:
		o.name("body_json")
		o.writeValue(r.GetBody())
	}
	o.hex("trace_id", r.GetTraceId())
	o.hex("span_id", r.GetSpanId())
	o.dropped("dropped_attributes_count", r.GetDroppedAttributesCount())
}

func (w *rowWriter) spans(data *tracepb.TracesData) {
	for _, resource := range data.GetResourceSpans() {
		w.setResource(resource.GetResource(), resource.GetSchemaUrl())
		for _, scope := range resource.GetScopeSpans() {
			w.setScope(scope.GetScope(), scope.GetSchemaUrl())
			addRows(w, scope.GetSpans(), addSpan)
		}
	}
}

func addSpan(o *object, s *tracepb.Span) {
	start, end := s.GetStartTimeUnixNano(), s.GetEndTimeUnixNano()
	o.time(start)
	o.nanoseconds("start_time_unix_nano", start)
	o.nanoseconds("end_time_unix_nano", end)
	if min(start, end) > 0 && max(start, end) <= math.MaxInt64 {
		o.signed("duration_nano", int64(end)-int64(start))
	}
	o.hex("trace_id", s.GetTraceId())
	o.hex("span_id", s.GetSpanId())
	o.hex("parent_span_id", s.GetParentSpanId())
	o.text("trace_state", s.GetTraceState())
	o.text("name", s.GetName())
	o.text("type", s.GetType())
	o.enum("kind", s.GetKind(), "SPAN_KIND_")
	o.enum("status_code", s.GetStatus().GetCode(), "STATUS_CODE_")
	o.text("status_message", s.GetStatus().GetMessage())
	structs(o, "events", s.GetEvents(), func(e *tracepb.Span_Event) {
		o.nanoseconds("time_unix_nano", e.GetTimeUnixNano())
		o.text("name", e.GetName())
		o.attributes("attributes", e.GetAttributes())
		o.dropped("dropped_attributes_count", e.GetDroppedAttributesCount())
	})
	structs(o, "links", s.GetLinks(), func(l *tracepb.Span_Link) {
		o.hex("trace_id", l.GetTraceId())
		o.hex("span_id", l.GetSpanId())
		o.text("trace_state", l.GetTraceState())
		o.unsigned("flags", uint64(l.GetFlags()))
		o.attributes("attributes", l.GetAttributes())
		o.dropped("dropped_attributes_count", l.GetDroppedAttributesCount())
	})
	o.dropped("dropped_attributes_count", s.GetDroppedAttributesCount())
	o.dropped("dropped_events_count", s.GetDroppedEventsCount())
	o.dropped("dropped_links_count", s.GetDroppedLinksCount())
}
