package compute

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/client"
)

// scan times a backlog's way into Spark's typed columns, from LogPlayer and from Kafka.
func (r *run) scan(ctx context.Context) (err error) {
	if r.Records == 0 || r.Kafka == "" || r.Connector == "" {
		log.Print("scan is left out, since it needs Spark and Kafka")
		return nil
	}
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	args := []string{filepath.Join(r.Root, "bench/compute/scan.py"), r.Kafka, r.Connector, fmt.Sprint(r.Records), fmt.Sprint(r.Rounds)}
	for _, perEntry := range []int{1000, 1} {
		d, err := r.startDaemon(ctx, dir, "events.yaml")
		if err != nil {
			return err
		}
		defer d.stop()
		if err := r.fill(ctx, d, perEntry); err != nil {
			return err
		}
		args = append(args, d.Addr)
	}
	text, err := output(r.python(ctx, dir, args...))
	if err != nil {
		return err
	}
	var sources []struct {
		Name  string
		Rates []float64
		// Judged is false for Kafka, which comes first.
		Judged bool
	}
	if err := json.Unmarshal(text, &sources); err != nil {
		return fmt.Errorf("the output of scan.py: %w", err)
	}
	var kafka *report.Series
	for _, source := range sources {
		s := r.New("scan", source.Name, "rows/s")
		for _, rate := range source.Rates {
			s.Add(usage.Usage{}, rate)
		}
		kafka = cmp.Or(kafka, s)
		if source.Judged {
			r.Judge(report.Row{Name: s.Name + ", over Kafka", Figure: s.Median / kafka.Median, Unit: report.Times, Must: report.AtLeast(0.5), Aim: report.AtLeast(1)})
		}
	}
	return nil
}

func (r *run) fill(ctx context.Context, d *daemon, perEntry int) error {
	p, err := d.Producer(ctx, client.ProducerOptions{})
	if err != nil {
		return err
	}
	s := r.script()
	for range r.Records / 1000 {
		for entry := range slices.Chunk(s.transaction(1000), perEntry) {
			if _, err := p.Append(ctx, entry...); err != nil {
				return err
			}
		}
	}
	return p.Close(ctx)
}
