package otlp

import (
	"slices"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// cannotRecur reports whether a request has something that no new one would have again: a span's ids, or readings of a
// fine clock. Only then are equal bytes a sure sign of a retry. Without that, a program that logs one line twice within
// a tick of its clock, or two replicas that report the same value, may well send equal requests that both count.
func cannotRecur(data proto.Message) bool {
	var times clockReadings
	switch data := data.(type) {
	case *tracepb.TracesData:
		return hasIdentifiedSpan(data)
	case *logspb.LogsData:
		times.addLogs(data)
	case *metricspb.MetricsData:
		times.addMetrics(data)
	}
	return times.areUnique
}

func hasIdentifiedSpan(data *tracepb.TracesData) bool {
	isSet := func(id []byte) bool { return slices.ContainsFunc(id, func(b byte) bool { return b != 0 }) }
	for _, resource := range data.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			if slices.ContainsFunc(scope.GetSpans(), func(s *tracepb.Span) bool { return isSet(s.GetTraceId()) && isSet(s.GetSpanId()) }) {
				return true
			}
		}
	}
	return false
}

// clockReadings are unique if one is exact to the nanosecond, or two that differ are finer than a millisecond.
type clockReadings struct {
	first     uint64
	areUnique bool
}

// add reports whether a time is finer than a millisecond.
func (c *clockReadings) add(unixNano uint64) bool {
	// A coarse time that has been through a float64 is off by up to a few hundred nanoseconds, and a multiple of 256.
	const millisecond, rounding = 1_000_000, 512
	if past := unixNano % millisecond; past < rounding || past > millisecond-rounding {
		return false
	}
	// Windows counts in units of 100 ns, but its clock may stand still for milliseconds.
	isExact := unixNano%100 != 0 && unixNano%256 != 0
	c.areUnique = c.areUnique || isExact || c.first != 0 && c.first != unixNano
	if c.first == 0 {
		c.first = unixNano
	}
	return true
}

// addLogs takes one time from each record. The observed one is read from a clock, and the other may be parsed from a line.
func (c *clockReadings) addLogs(data *logspb.LogsData) {
	for _, resource := range data.GetResourceLogs() {
		for _, scope := range resource.GetScopeLogs() {
			for _, r := range scope.GetLogRecords() {
				if observed := r.GetObservedTimeUnixNano(); observed != 0 {
					c.add(observed)
				} else {
					c.add(r.GetTimeUnixNano())
				}
			}
		}
	}
}

// addMetrics counts a point's start only beside a fine time of its own, since all of a series' points may share the start.
func (c *clockReadings) addMetrics(data *metricspb.MetricsData) {
	for _, resource := range data.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			for _, m := range scope.GetMetrics() {
				for _, p := range pointsOf(m) {
					if c.add(p.GetTimeUnixNano()) {
						c.add(p.GetStartTimeUnixNano())
					}
				}
			}
		}
	}
}
