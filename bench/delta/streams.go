package delta

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/bench/internal/report"
)

const fewStreams, manyStreams = 8, 2048

// streams floods a table with the same records, in the same transactions, from few streams and from many.
func (r *run) streams(ctx context.Context) error {
	records, _, err := wide.records(r.Records)
	if err != nil {
		return err
	}
	series := map[int]*report.Series{}
	counts := []int{fewStreams, manyStreams}
	for _, n := range counts {
		series[n] = r.New("streams", fmt.Sprint(n, " streams"), recordsPerSecond)
	}
	for round := range r.Rounds {
		for turn := range counts {
			n := counts[(round+turn)%len(counts)]
			err := r.withRig(ctx, wide, n, func(g *rig) error {
				u, err := g.flood(ctx, records, min(100, r.Records/manyStreams))
				if err != nil {
					return err
				}
				series[n].Add(u, float64(r.Records)/u.Seconds)
				_, err = r.deltalake(ctx, g, r.Records, onlyCheck)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	many := series[manyStreams]
	r.ratio("Records a second, 2,048 streams / 8, each row once and in order", many, series[fewStreams], report.AtLeast(0.5), report.AtLeast(0.9))
	r.Judge(report.Row{Name: "The daemon's peak memory with 2,048 streams", Figure: many.Usage.ServerMiB, Unit: "MiB", Must: report.Under(1024)})
	return nil
}
