package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

// migrate times ADD COLUMN with a default, from its start until the target has it and the update that follows.
func (r *run) migrate(ctx context.Context) error {
	const turns = 15
	tables := schema{tables: []string{"small", "large"}, isMadeByFollowers: true, create: func(ctx context.Context, d *database) error {
		const create = "CREATE TABLE %s AS SELECT generate_series(1, %d) id; ALTER TABLE %[1]s ADD PRIMARY KEY (id)"
		return d.exec(ctx, fmt.Sprintf(create, "small", 1000), fmt.Sprintf(create, "large", r.Altered))
	}}
	series := map[string]*report.Series{}
	for _, table := range tables.tables {
		series[table] = r.New("add a column", table+" table", report.Milliseconds)
	}
	err := r.withRig(ctx, tables, []system{logPlayer}, func(g *rig) error {
		return g.takeTurns(ctx, 0, func(f *follower) error {
			err := g.warm(ctx, f, warmMarks)
			for turn := 0; err == nil && turn < 2*turns; turn++ {
				table, began := tables.tables[turn%2], time.Now()
				err = g.source.exec(ctx, fmt.Sprintf("ALTER TABLE %s ADD c%d integer NOT NULL DEFAULT 7; UPDATE %[1]s SET c%[2]d = 8 WHERE id = 1", table, turn))
				if err == nil {
					_, err = g.timeMark(ctx, f)
				}
				if err == nil {
					err = f.target.until(ctx, fmt.Sprintf("SELECT to_jsonb(t) ->> 'c%d' IS NOT NULL FROM %s t WHERE id = 2", turn, table))
				}
				series[table].AddTimes(usage.Usage{}, time.Since(began))
			}
			return err
		})
	})
	if err == nil {
		r.ratio(fmt.Sprintf("ADD COLUMN with a default, %d rows / 1,000", r.Altered), series["large"].Median, series["small"].Median, report.AtMost(2), none)
	}
	return err
}

// manyTables copies that many with one row each.
func (r *run) manyTables(ctx context.Context) error {
	tables := schema{isMadeByFollowers: true, create: func(ctx context.Context, d *database) error {
		return d.exec(ctx, "SET synchronous_commit = off", fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP
			EXECUTE format('CREATE TABLE t%%s (id bigint PRIMARY KEY, n integer, note varchar(40)); INSERT INTO t%%1$s VALUES (1)', i); COMMIT; END LOOP; END $$`, r.Tables),
			"RESET synchronous_commit")
	}}
	for i := range r.Tables {
		tables.tables = append(tables.tables, fmt.Sprint("t", i+1))
	}
	series := r.New("many tables", logPlayer.name, "tables/s")
	err := r.withServers(ctx, tables, []system{logPlayer}, func(g *rig) error {
		return g.takeTurns(ctx, 0, func(f *follower) error {
			u, err := g.during(f, func() error { return f.copy(ctx) })
			series.Add(u, float64(r.Tables)/u.Seconds)
			return err
		})
	})
	if err == nil {
		r.judgePeak(fmt.Sprintf("Daemon's peak with %d tables", r.Tables), series)
	}
	return err
}
