package otlp

import (
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
)

// A signal is one of the three kinds of telemetry.
type signal struct {
	service, path string
	// data is encoded just as the service's request is. That request's own package would link in a gateway to REST.
	data  proto.Message
	table record.Table
}

// The columns that all tables have. The key is what gives a PostgreSQL target a column for each field. Numbers that
// OTLP has as unsigned 64 bits are decimals, since a long would not hold them all.
const (
	firstColumns = "id:string,time:timestamp,service_name:string,"
	lastColumns  = ",attributes:json,flags:long," +
		"resource_attributes:json,resource_dropped_attributes_count:long,resource_entity_refs:json,resource_schema_url:string," +
		"scope_name:string,scope_version:string,scope_attributes:json,scope_dropped_attributes_count:long,scope_schema_url:string"
)

var signals = []*signal{
	{"opentelemetry.proto.collector.logs.v1.LogsService", "/v1/logs", new(logspb.LogsData), tableOf("otel_logs",
		"time_unix_nano:decimal(20,0),observed_time_unix_nano:decimal(20,0),severity_number:integer,severity_text:string,"+
			"event_name:string,body:string,body_json:json,trace_id:string,span_id:string,dropped_attributes_count:long")},
	{"opentelemetry.proto.collector.trace.v1.TraceService", "/v1/traces", new(tracepb.TracesData), tableOf("otel_spans",
		"start_time_unix_nano:decimal(20,0),end_time_unix_nano:decimal(20,0),duration_nano:long,"+
			"trace_id:string,span_id:string,parent_span_id:string,trace_state:string,name:string,type:string,kind:string,status_code:string,status_message:string,"+
			"events:array<struct<time_unix_nano:decimal(20,0),name:string,attributes:json,dropped_attributes_count:long>>,"+
			"links:array<struct<trace_id:string,span_id:string,trace_state:string,flags:long,attributes:json,dropped_attributes_count:long>>,"+
			"dropped_attributes_count:long,dropped_events_count:long,dropped_links_count:long")},
	{"opentelemetry.proto.collector.metrics.v1.MetricsService", "/v1/metrics", new(metricspb.MetricsData), tableOf("otel_metrics",
		"time_unix_nano:decimal(20,0),start_time_unix_nano:decimal(20,0),name:string,description:string,unit:string,metadata:json,"+
			"type:string,temporality:string,is_monotonic:boolean,value_double:double,value_int:long,"+
			"count:decimal(20,0),sum:double,min:double,max:double,bucket_counts:array<decimal(20,0)>,explicit_bounds:array<double>,"+
			"scale:integer,zero_count:decimal(20,0),zero_threshold:double,positive_offset:integer,positive_bucket_counts:array<decimal(20,0)>,"+
			"negative_offset:integer,negative_bucket_counts:array<decimal(20,0)>,quantiles:array<struct<quantile:double,value:double>>,"+
			"exemplars:array<struct<time_unix_nano:decimal(20,0),value_double:double,value_int:long,trace_id:string,span_id:string,filtered_attributes:json>>")},
}

func tableOf(name, ownColumns string) record.Table {
	columns, err := column.ParseList(firstColumns + ownColumns + lastColumns)
	if err != nil {
		panic(err) // the lists are constants
	}
	return record.Table{Name: name, Columns: columns, Key: []string{"id"}}
}
