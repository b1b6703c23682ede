package main

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func TestWhatIsNotJSONIsRejected(t *testing.T) {
	_, err := campaigns{}.countViews(spantest.Of(0, []span.Mutation{span.Put("events", nil, []byte("\x2a\x04view"))}))
	check.Error(t, err, "mutation 0 is not an event")
}

func TestAllThatTheTableTakesIsCounted(t *testing.T) {
	events := []span.Mutation{
		span.Delete("events", []byte("a")),
		span.Put("events", []byte("a"), []byte(`{"ad_id":"a","event_type":"\u0076iew","event_time":1800000000001}`)),
		span.Put("events", []byte("a"), []byte(`{"ad_id":"a","event_type":"preview","event_time":1800000000001}`)),
	}
	for _, at := range []string{`1800000009999`, `"1800000000000"`, `1.8e12`, `1800000000000.0`, `-1`} {
		events = append(events, span.Put("events", []byte("a"), []byte(`{"ad_id":"a","event_type":"view","event_time":`+at+`}`)))
	}
	check.Equal(t, check.Must(campaigns{"a": 7}.countViews(spantest.Of(0, events))), []span.Mutation{
		span.Add("views", []byte("7/-10"), 1).InPartition(7),
		span.Add("views", []byte("7/1800000000"), 5).InPartition(7),
	})
}
