package record_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func TestOnlyTheLogRefusesATimeThatAClockChangeMakesUncertain(t *testing.T) {
	for _, c := range []struct{ zone, local, refusal, delivered string }{
		{"Europe/Berlin", "2024-10-27 02:30:00", "occurs twice in Europe/Berlin", "2024-10-27T00:30"},
		{"Europe/Berlin", "2024-03-31 02:00:00", "does not occur in Europe/Berlin", "2024-03-31T01:00"},
		{"America/Sao_Paulo", "2018-11-04", "does not occur", "2018-11-04T03:00"},
		{"Pacific/Apia", "2011-12-30 12:00:00", "does not occur", "2011-12-30T22:00"},
	} {
		schema := check.Must(span.NewSchema("t", []span.Column{{Name: "at", Type: "timestamp(" + c.zone + ")"}}, nil))
		m := span.Put("t", nil, []byte(`{"at":"`+c.local+`"}`))
		_, err := check.Must(new(record.Checker).Begin(schema)).Check(&m)
		check.Error(t, err, c.refusal)

		format := check.Must(record.FormatOf(schema))
		check.Contains(t, decode(t, format, m.Value()), c.delivered)
		format.Rescue = true
		check.Equal(t, decode(t, format, m.Value()), "{_rescued="+string(m.Value())+"}")
	}
}
