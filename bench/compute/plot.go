package compute

import (
	"errors"
	"fmt"
	"path/filepath"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// plot draws each transaction's latency by when it was due.
func (r *run) plot(rate int, turns ...turn) error {
	p := plot.New()
	for i, t := range turns {
		var points plotter.XYs
		for _, trip := range t.trips {
			points = append(points, plotter.XY{X: (trip.due - t.killed).Seconds(), Y: trip.latency().Seconds() * 1000})
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return err
		}
		line.Color = plotutil.DarkColors[i]
		p.Add(line)
		p.Legend.Add(t.steady.Name, line)
	}
	var ticks plot.ConstantTicks
	for _, ms := range []float64{1, 3, 10, 30, 100, 300, 1000, 3000, 10000, 30000} {
		ticks = append(ticks, plot.Tick{Value: ms, Label: fmt.Sprint(ms)})
	}
	p.Title.Text = fmt.Sprintf("From event to committed count, at %d events a second", rate)
	p.X.Label.Text = fmt.Sprintf("seconds from the kill of a mapper or of Spark, which is started again after %v", outage)
	p.Y.Label.Text, p.Y.Tick.Marker, p.Y.Scale = "ms", ticks, plot.LogScale{}
	p.Y.Min, p.Y.Max, p.Legend.Top, p.Legend.Left = p.Y.Min/1.5, p.Y.Max*1.5, true, true
	path := filepath.Join(r.Results, r.Benchmark) // the report owns the names that go on with a dash
	return errors.Join(p.Save(9*vg.Inch, 5*vg.Inch, path+".svg"), p.Save(9*vg.Inch, 5*vg.Inch, path+".png"))
}
