package writer

import (
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func FuzzParseProducerState(f *testing.F) {
	f.Add(producerState{Progress{1, 2, []byte("c")}, 3, time.Unix(4, 0), true, true, time.Hour}.note("p").Value)
	f.Fuzz(func(t *testing.T, b []byte) {
		if r, err := parseProducerState(b); err == nil {
			stored := r.note("p").Value
			check.Equal(t, check.Must(parseProducerState(stored)).note("p").Value, stored)
		}
	})
}
