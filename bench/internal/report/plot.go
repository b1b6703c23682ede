package report

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// WritePlots replaces the benchmark's plots in the folder with one for each measure, as SVG and PNG.
// A plot shows the series that have the unit of the measure's first.
func (r *Report) WritePlots(dir string) error {
	prefix := filepath.Join(dir, r.Benchmark+"-")
	stale, err := filepath.Glob(prefix + "*.[sp][vn]g")
	for _, path := range stale {
		err = errors.Join(err, os.Remove(path))
	}
	byMeasure := map[string][]*Series{}
	for _, s := range r.Series {
		if earlier := byMeasure[s.Measure]; earlier == nil || earlier[0].Unit == s.Unit {
			byMeasure[s.Measure] = append(earlier, s)
		}
	}
	for measure, series := range byMeasure {
		p, draw := plot.New(), bars
		if series[0].Load != (Load{}) {
			draw = againstLoad
		} else if series[0].Unit == Milliseconds && len(series[0].Samples) > len(series[0].Turns) {
			draw = percentiles
		}
		if err := draw(p, series); err != nil {
			return err
		}
		p.Title.Text = measure
		for _, format := range []string{".svg", ".png"} {
			err = errors.Join(err, p.Save(9*vg.Inch, 5*vg.Inch, prefix+strings.ReplaceAll(measure, " ", "-")+format))
		}
	}
	return err
}

// percentiles stretches the tail, so that each further nine takes the same width.
func percentiles(p *plot.Plot, series []*Series) error {
	nines := func(q float64) float64 { return -math.Log10(1 - q) }
	for i, s := range series {
		var points plotter.XYs
		for x := 0.0; x <= nines(0.995); x += 0.02 {
			points = append(points, plotter.XY{X: x, Y: quantile(s.Samples, 1-math.Pow(10, -x))})
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return err
		}
		line.Color, line.Dashes, line.Width = plotutil.DarkColors[i%len(plotutil.DarkColors)], plotutil.Dashes(i/6), vg.Points(1.5)
		p.Add(line)
		p.Legend.Add(s.Name, line)
	}
	var xTicks plot.ConstantTicks
	for _, percent := range []float64{0, 50, 75, 90, 95, 99, 99.5} {
		xTicks = append(xTicks, plot.Tick{Value: nines(percent / 100), Label: fmt.Sprint(percent)})
	}
	p.X.Label.Text, p.X.Tick.Marker, p.X.Max = "percentile", xTicks, 3.4 // leaves room for the legend
	scaleMilliseconds(p)
	return nil
}

func scaleMilliseconds(p *plot.Plot) {
	var ticks plot.ConstantTicks
	for _, ms := range []float64{0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10000} {
		ticks = append(ticks, plot.Tick{Value: ms, Label: fmt.Sprint(ms)})
	}
	p.Y.Label.Text, p.Y.Tick.Marker, p.Y.Scale = Milliseconds, ticks, plot.LogScale{}
	p.Y.Min, p.Y.Max, p.Legend.Top, p.Legend.Padding = p.Y.Min/1.5, p.Y.Max*1.5, true, vg.Points(4)
}

// againstLoad draws each system's p99, and its median as a dashed line.
func againstLoad(p *plot.Plot, series []*Series) error {
	var names []string
	points := map[string][2]plotter.XYs{}
	for _, s := range series {
		if !slices.Contains(names, s.Load.Line) {
			names = append(names, s.Load.Line)
		}
		x, both := s.Load.MegabytesPerSecond, points[s.Load.Line]
		points[s.Load.Line] = [2]plotter.XYs{append(both[0], plotter.XY{X: x, Y: s.P99}), append(both[1], plotter.XY{X: x, Y: s.Median})}
	}
	for i, name := range names {
		for j, figure := range []string{"p99", "median"} {
			line, marks, err := plotter.NewLinePoints(points[name][j])
			if err != nil {
				return err
			}
			line.Color, line.Dashes, line.Width, marks.Color = plotutil.DarkColors[i], plotutil.Dashes(j), vg.Points(1.5), plotutil.DarkColors[i]
			p.Add(line, marks)
			p.Legend.Add(name+", "+figure, line)
		}
	}
	p.X.Label.Text, p.X.Min, p.X.Max = "MB/s", 0, p.X.Max*1.4 // leaves room for the legend
	scaleMilliseconds(p)
	return nil
}

func bars(p *plot.Plot, series []*Series) error {
	var medians plotter.Values
	var names []string
	for _, s := range slices.Backward(series) {
		medians, names = append(medians, s.Median), append(names, s.Name+": "+number(s.Median))
	}
	chart, err := plotter.NewBarChart(medians, vg.Points(24))
	if err != nil {
		return err
	}
	chart.Horizontal, chart.Color, chart.LineStyle.Width = true, plotutil.Color(2), 0
	p.Add(chart)
	p.NominalY(names...)
	p.X.Label.Text, p.X.Max = series[0].Unit+", median of the turns", p.X.Max*1.05
	return nil
}
