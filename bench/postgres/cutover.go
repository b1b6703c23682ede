package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// cutover times the pause for writes, with a table of one size and with ten times that.
func (r *run) cutover(ctx context.Context) error {
	var pauses []*report.Series
	for _, rows := range []int{r.Copied / 10, r.Copied} {
		series := r.New("pause of a cutover", fmt.Sprint(rows, " rows"), report.Milliseconds)
		pauses = append(pauses, series)
		for range r.Rounds {
			err := r.withServers(ctx, filled(ctx, rows), []system{logPlayer}, func(g *rig) error {
				pause, err := g.cutOver(ctx, g.followers[0])
				series.AddTimes(usage.Usage{}, pause)
				return g.followers[0].blame(err)
			})
			if err != nil {
				return err
			}
		}
	}
	r.ratio("Pause of a cutover, 10× the rows / 1×", pauses[1].Median, pauses[0].Median, report.AtMost(2), none)
	return nil
}

// cutOver returns the time from the source's last commit until the command has ended.
func (g *rig) cutOver(ctx context.Context, f *follower) (time.Duration, error) {
	if err := g.source.exec(ctx, "CREATE TABLE writes (id serial PRIMARY KEY)"); err != nil {
		return 0, err
	}
	if err := f.copy(ctx); err != nil {
		return 0, err
	}
	var last time.Time
	var lastID int
	written := make(chan struct{})
	go func() { // until the cutover ends its session
		defer close(written)
		for id := 0; g.source.conn.QueryRow(ctx, "INSERT INTO writes DEFAULT VALUES RETURNING id").Scan(&id) == nil; {
			last, lastID = time.Now(), id
			_ = retry.Sleep(ctx, 2*time.Millisecond, nil) // the next write fails too
		}
	}()
	if err := f.daemon.command(ctx, "cutover", "bench", "--read-only", "--yes"); err != nil {
		return 0, err
	}
	<-written
	pause := time.Since(last)
	var rows, next int
	err := f.target.conn.QueryRow(ctx, "SELECT count(*), nextval('writes_id_seq') FROM writes").Scan(&rows, &next)
	if err == nil && (rows < lastID || next <= rows) {
		err = fmt.Errorf("after %d writes, the target has %d, and its next id is %d", lastID, rows, next)
	}
	return pause, err
}
