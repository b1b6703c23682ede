package otlp

import (
	"fmt"
	"strconv"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

// A point is a data point of any type of metric.
type point interface {
	item
	GetTimeUnixNano() uint64
	GetStartTimeUnixNano() uint64
}

func pointsOf(m *metricspb.Metric) (points []point) {
	points = appendPoints(points, m.GetGauge().GetDataPoints())
	points = appendPoints(points, m.GetSum().GetDataPoints())
	points = appendPoints(points, m.GetHistogram().GetDataPoints())
	points = appendPoints(points, m.GetExponentialHistogram().GetDataPoints())
	return appendPoints(points, m.GetSummary().GetDataPoints())
}

func appendPoints[T point](points []point, more []T) []point {
	for _, p := range more {
		points = append(points, p)
	}
	return points
}

func (w *rowWriter) metrics(data *metricspb.MetricsData) {
	for _, resource := range data.GetResourceMetrics() {
		w.setResource(resource.GetResource(), resource.GetSchemaUrl())
		for _, scope := range resource.GetScopeMetrics() {
			w.setScope(scope.GetScope(), scope.GetSchemaUrl())
			for _, m := range scope.GetMetrics() {
				w.setMetric(m)
				addRows(w, pointsOf(m), addPoint)
			}
		}
	}
}

func (w *rowWriter) setMetric(m *metricspb.Metric) {
	const temporalityPrefix = "AGGREGATION_TEMPORALITY_"
	w.metric = w.metric[:0]
	o := &w.metric
	o.text("name", m.GetName())
	o.text("description", m.GetDescription())
	o.text("unit", m.GetUnit())
	o.attributes("metadata", m.GetMetadata())
	switch m.GetData().(type) {
	case *metricspb.Metric_Gauge:
		o.text("type", "gauge")
	case *metricspb.Metric_Sum:
		o.text("type", "sum")
		o.enum("temporality", m.GetSum().GetAggregationTemporality(), temporalityPrefix)
		o.name("is_monotonic")
		o.write(strconv.FormatBool(m.GetSum().GetIsMonotonic()))
	case *metricspb.Metric_Histogram:
		o.text("type", "histogram")
		o.enum("temporality", m.GetHistogram().GetAggregationTemporality(), temporalityPrefix)
	case *metricspb.Metric_ExponentialHistogram:
		o.text("type", "exponential_histogram")
		o.enum("temporality", m.GetExponentialHistogram().GetAggregationTemporality(), temporalityPrefix)
	case *metricspb.Metric_Summary:
		o.text("type", "summary")
	default:
		if w.warning == "" {
			w.warning = fmt.Sprintf("the metric %.100q has no data of a type that this release knows, and was left out with any others like it", m.GetName())
		}
	}
}

func addPoint(o *object, p point) {
	o.time(p.GetTimeUnixNano())
	o.nanoseconds("time_unix_nano", p.GetTimeUnixNano())
	o.nanoseconds("start_time_unix_nano", p.GetStartTimeUnixNano())
	switch p := p.(type) {
	case *metricspb.NumberDataPoint:
		addNumber(o, p.GetValue())
		addExemplars(o, p.GetExemplars())
	case *metricspb.HistogramDataPoint:
		addTotals(o, p.GetCount(), p.Sum, p.Min, p.Max)
		list(o, "bucket_counts", p.GetBucketCounts(), o.writeUnsigned)
		list(o, "explicit_bounds", p.GetExplicitBounds(), o.writeDouble)
		addExemplars(o, p.GetExemplars())
	case *metricspb.ExponentialHistogramDataPoint:
		addTotals(o, p.GetCount(), p.Sum, p.Min, p.Max)
		o.signed("scale", int64(p.GetScale()))
		o.unsigned("zero_count", p.GetZeroCount())
		o.double("zero_threshold", p.GetZeroThreshold())
		o.signed("positive_offset", int64(p.GetPositive().GetOffset()))
		list(o, "positive_bucket_counts", p.GetPositive().GetBucketCounts(), o.writeUnsigned)
		o.signed("negative_offset", int64(p.GetNegative().GetOffset()))
		list(o, "negative_bucket_counts", p.GetNegative().GetBucketCounts(), o.writeUnsigned)
		addExemplars(o, p.GetExemplars())
	case *metricspb.SummaryDataPoint:
		addTotals(o, p.GetCount(), &p.Sum, nil, nil)
		structs(o, "quantiles", p.GetQuantileValues(), func(q *metricspb.SummaryDataPoint_ValueAtQuantile) {
			o.double("quantile", q.GetQuantile())
			o.double("value", q.GetValue())
		})
	}
}

// addNumber adds the value of a point or an exemplar, if it has one.
func addNumber(o *object, value any) {
	switch v := value.(type) {
	case *metricspb.NumberDataPoint_AsDouble:
		o.double("value_double", v.AsDouble)
	case *metricspb.Exemplar_AsDouble:
		o.double("value_double", v.AsDouble)
	case *metricspb.NumberDataPoint_AsInt:
		o.signed("value_int", v.AsInt)
	case *metricspb.Exemplar_AsInt:
		o.signed("value_int", v.AsInt)
	}
}

func addTotals(o *object, count uint64, sum, least, most *float64) {
	o.unsigned("count", count)
	o.optionalDouble("sum", sum)
	o.optionalDouble("min", least)
	o.optionalDouble("max", most)
}

func addExemplars(o *object, exemplars []*metricspb.Exemplar) {
	structs(o, "exemplars", exemplars, func(e *metricspb.Exemplar) {
		o.nanoseconds("time_unix_nano", e.GetTimeUnixNano())
		addNumber(o, e.GetValue())
		o.hex("trace_id", e.GetTraceId())
		o.hex("span_id", e.GetSpanId())
		o.attributes("filtered_attributes", e.GetFilteredAttributes())
	})
}
