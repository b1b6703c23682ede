package report

import (
	"math"
	"testing"

	"github.com/logplayer/logplayer/bench/internal/usage"
)

func TestSeriesPoolsItsTurns(t *testing.T) {
	s := new(Report).New("measure", "series", Milliseconds)
	var odd, even []float64
	for i := 200.0; i > 0; i -= 2 {
		odd, even = append(odd, i-1), append(even, i)
	}
	s.Add(usage.Usage{}, odd...)
	s.Add(usage.Usage{}, even...)
	if s.Median != 100 || s.Mean != 100.5 || s.P99 != 198 || s.Turns[0] != 99 || s.Turns[1] != 100 {
		t.Fatalf("median %v, mean %v, p99 %v, turns %v", s.Median, s.Mean, s.P99, s.Turns)
	}
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		figure float64
		must   Bound
		short  bool
	}{
		{2, AtMost(2), false}, {2.1, AtMost(2), true},
		{1.9, Under(2), false}, {2, Under(2), true},
		{2, AtLeast(2), false}, {1.9, AtLeast(2), true},
		{2.1, Over(2), false}, {2, Over(2), true},
		{math.NaN(), AtMost(2), true}, {5, Bound{}, false},
	} {
		var r Report
		r.Judge(Row{Figure: c.figure, Must: c.must})
		if (r.Short() == 1) != c.short {
			t.Errorf("%v against %v: short is %v", c.figure, c.must, !c.short)
		}
	}
}
