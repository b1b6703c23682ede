package postgres

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/logplayer/logplayer/bench/internal/report"
)

const rowsPerSecond = "rows/s"

// A backlog is rows that the source writes while nothing follows it.
type backlog struct {
	name string
	schema
	rows  int
	write func(context.Context, *database) error
}

// pgbench has transactions that each update three rows and insert one.
func (r *run) pgbench(ctx context.Context) error {
	const clients, rowsEach = 2, 4
	scale := strconv.Itoa(r.Scale)
	return r.race(ctx, backlog{
		name: "pgbench",
		schema: schema{
			tables: []string{"pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"},
			create: func(ctx context.Context, d *database) error {
				if err := d.pgbench("-i", "-I", "tp", "-s", scale); err != nil {
					return err
				}
				return d.exec(ctx, "ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
			},
			fill: func(d *database) error { return d.pgbench("-i", "-I", "gv", "-s", scale) },
		},
		rows: r.Transactions / clients * clients * rowsEach,
		write: func(_ context.Context, d *database) error {
			return d.pgbench("-n", "-M", "prepared", "-c", strconv.Itoa(clients), "-t", strconv.Itoa(r.Transactions/clients))
		},
	}, report.AtLeast(1.5))
}

func (r *run) bulk(ctx context.Context) error {
	return r.race(ctx, inserts("bulk", r.Bulk, 1000), report.AtLeast(1.1))
}

// inserts is a backlog of new rows, so many to a transaction.
func inserts(name string, rows, each int) backlog {
	return backlog{
		name: name,
		schema: schema{tables: []string{"orders"}, create: func(ctx context.Context, d *database) error {
			return d.exec(ctx, "CREATE TABLE orders (id bigint PRIMARY KEY, customer integer, amount numeric(12, 2), placed timestamptz, note varchar(40))")
		}},
		rows:  rows,
		write: func(ctx context.Context, d *database) error { return insertOrders(ctx, d, 0, rows, each) },
	}
}

func insertOrders(ctx context.Context, d *database, after, rows, each int) error {
	for written := 0; written < rows; written += each {
		_, err := d.conn.Exec(ctx, `INSERT INTO orders SELECT i, i * 7919 % 100000, i % 100000 * 0.01, clock_timestamp(), md5(i::text)
			FROM generate_series($1::bigint, $2::bigint) i`, after+written+1, after+min(written+each, rows))
		if err != nil {
			return err
		}
	}
	return nil
}

// race sets LogPlayer against whichever subscription is fastest.
func (r *run) race(ctx context.Context, b backlog, must report.Bound) error {
	series, err := r.drain(ctx, b, r.Rounds, logPlayer, byDefault, binary, durable)
	if err != nil {
		return err
	}
	own, best := series[logPlayer], series[durable]
	for _, sys := range []system{byDefault, binary} {
		if series[sys].Median > best.Median {
			best = series[sys]
		}
	}
	name := "Rows a second, " + b.name
	r.ratio(name+" / the fastest subscription", own.Median, best.Median, must, report.AtLeast(2))
	r.ratio(name+" / the durable subscription", own.Median, series[durable].Median, none, none)
	r.splitCPU(b.rows, own)
	r.splitCPU(b.rows, best)
	return nil
}

func (r *run) huge(ctx context.Context) error {
	b := inserts("huge", r.Huge, r.Huge)
	series, err := r.drain(ctx, b, 1, logPlayer)
	if err != nil {
		return err
	}
	r.Judge(report.Row{
		Name:   fmt.Sprintf("Daemon's peak with %d rows in one transaction", b.rows),
		Figure: series[logPlayer].Usage.ServerMiB, Unit: "MiB", Must: report.Under(256),
	})
	r.splitCPU(b.rows, series[logPlayer])
	return nil
}

// drain times each system from its connection to the source until the backlog's end is visible.
//
// Each round has a new rig: a slot that has been used may start by reading old WAL again.
func (r *run) drain(ctx context.Context, b backlog, rounds int, systems ...system) (map[system]*report.Series, error) {
	series := r.series(b.name, rowsPerSecond, systems)
	for round := range rounds {
		err := r.withRig(ctx, b.schema, systems, func(g *rig) error {
			if err := b.write(ctx, g.source); err != nil {
				return err
			}
			if err := g.mark(ctx); err != nil {
				return err
			}
			return g.takeTurns(ctx, round, func(f *follower) error {
				var took time.Duration
				u, err := g.during(f, func() error {
					connected, err := g.resume(ctx, f)
					if err == nil {
						err = f.awaitMark(ctx, g.marks)
					}
					took = time.Since(connected)
					return err
				})
				series[f.system].Add(u, float64(b.rows)/took.Seconds())
				return err
			})
		})
		if err != nil {
			return nil, err
		}
	}
	return series, nil
}

func (r *run) splitCPU(rows int, s *report.Series) {
	row := func(part string, seconds float64) {
		r.Judge(report.Row{Name: fmt.Sprintf("  CPU, %s: %s", s.Name, part), Figure: seconds * 1e6 / float64(rows*len(s.Turns)), Unit: "µs/row"})
	}
	row("source", s.Usage.ProducerCPU)
	if s.Name == logPlayer.name {
		row("daemon", s.Usage.ServerCPU)
	}
	row("target", s.Usage.ReceiversCPU)
}
