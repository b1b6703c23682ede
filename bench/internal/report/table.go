package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
)

// Print writes a table of the series, and then one of the rows.
func (r *Report) Print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nMeasure\tSeries\tUnit\tSamples\tMedian\tMean\tp99\tTurns' medians\tCores: server, receivers, producer\tPeak MiB: server, receivers")
	for _, s := range r.Series {
		p99, cores, memory := "", "", ""
		if len(s.Samples) >= 100 {
			p99 = number(s.P99)
		}
		if u := s.Usage; u.Seconds > 0 {
			cores = fmt.Sprintf("%.2f  %.2f  %.2f", u.ServerCPU/u.Seconds, u.ReceiversCPU/u.Seconds, u.ProducerCPU/u.Seconds)
			memory = fmt.Sprintf("%.0f  %.0f", u.ServerMiB, u.ReceiversMiB)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\t%s\t%s\t%s to %s\t%s\t%s\n", s.Measure, s.Name, s.Unit, len(s.Samples),
			number(s.Median), number(s.Mean), p99, number(slices.Min(s.Turns)), number(slices.Max(s.Turns)), cores, memory)
	}
	fmt.Fprintln(w, "\nMeasure\tFigure\tMust reach\tAim\tVerdict")
	for _, row := range r.Rows {
		fmt.Fprintf(w, "%s\t%s %s\t%s\t%s\t%s\n", row.Name, number(row.Figure), row.Unit, row.Must.text(), row.Aim.text(), row.verdict())
	}
	return w.Flush()
}

func (b Bound) text() string {
	if b.Is == "" {
		return ""
	}
	return fmt.Sprint(b.Is, " ", b.Limit)
}

func (row Row) verdict() string {
	switch {
	case row.Short:
		return "SHORT"
	case row.Aim.Is != "" && row.Aim.metBy(row.Figure):
		return "aim met"
	case row.Must.Is != "":
		return "met"
	}
	return ""
}

func number(x float64) string {
	decimals := 3
	for limit := 1.0; x >= limit && decimals > 0; limit *= 10 {
		decimals--
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}
