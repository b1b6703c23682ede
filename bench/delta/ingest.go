package delta

import (
	"context"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

const recordsPerSecond = "records/s"

// ingest floods a table from one producer, and has deltalake write the same rows from memory.
func (r *run) ingest(ctx context.Context) error {
	for _, s := range bothShapes {
		records, _, err := s.records(r.Records)
		if err != nil {
			return err
		}
		own, baseline := r.New("ingest "+s.name, "LogPlayer", recordsPerSecond), r.New("ingest "+s.name, "deltalake", recordsPerSecond)
		for range r.Rounds {
			err := r.withRig(ctx, s, 1, func(g *rig) error {
				u, err := g.flood(ctx, records, 1000)
				if err != nil {
					return err
				}
				own.Add(u, float64(r.Records)/u.Seconds)
				took, err := r.deltalake(ctx, g, r.Records, atOnce)
				if err == nil {
					baseline.Add(usage.Usage{}, float64(r.Records)/took[0].Seconds())
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		r.ratio("Records a second into the table, "+s.name+" / deltalake from memory", own, baseline, report.AtLeast(0.5), report.AtLeast(1))
	}
	return nil
}
