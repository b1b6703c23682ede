package demo

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

type pgbenchTable struct{ name, shardBy string }

// history has a row for each of pgbench's transactions, and no key that would hide a repeat.
const history = "pgbench_history"

var pgbenchTables = []pgbenchTable{{"pgbench_accounts", "aid"}, {history, "aid"}, {"pgbench_tellers", "tid"}, {"pgbench_branches", "all"}}

// query runs one statement on a connection of its own, and scans its row if asked for it.
func query(ctx context.Context, server *pgserver.Server, sql string, into ...any) error {
	conn, err := pgx.Connect(ctx, server.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if len(into) > 0 {
		return conn.QueryRow(ctx, sql).Scan(into...)
	}
	_, err = conn.Exec(ctx, sql)
	return err
}

func (d *postgresDemo) fillSource(ctx context.Context) error {
	if output, err := d.source.Command("pgbench", "--initialize", d.source.URL("postgres")).CombinedOutput(); err != nil {
		return fmt.Errorf("pgbench cannot make its tables: %w: %s", err, output)
	}
	return query(ctx, d.source, "ALTER TABLE "+history+" REPLICA IDENTITY FULL")
}

// underPgbench runs a scenario while pgbench runs. When it returns, nothing more can commit.
func (d *postgresDemo) underPgbench(ctx context.Context, scenario func(context.Context) error) error {
	var output bytes.Buffer
	pgbench := d.source.Command("pgbench", "--no-vacuum", "--client=2", "--rate=500", "--time=600", d.source.URL("postgres"))
	pgbench.Stdout, pgbench.Stderr = &output, &output
	if err := pgbench.Start(); err != nil {
		return err
	}
	err := scenario(ctx)
	_, _ = pgbench.Process.Kill(), pgbench.Wait() // its state tells how it ended
	if err == nil && pgbench.ProcessState.Exited() {
		err = fmt.Errorf("pgbench ended early: %s", &output)
	}
	for busy := true; busy && err == nil; {
		err = retry.Sleep(ctx, 10*time.Millisecond, nil)
		if err == nil {
			err = query(ctx, d.source, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'pgbench')", &busy)
		}
	}
	return err
}

// A checksum is a table's number of rows and the sum of their hashes, so the checksums of its shards add up to its own.
type checksum struct{ rows, hashes int64 }

// compare asks each server itself, not the daemon.
func (d *postgresDemo) compare(ctx context.Context) error {
	const format = "  %-18v %8v %8v %8v %8v"
	d.say("\n"+format, "rows in", "source", "pg-0", "pg-1", "pg-2")
	var transactions int64
	for _, t := range pgbenchTables {
		var checksums [1 + shards]checksum
		line := []any{t.name}
		for i, server := range append([]*pgserver.Server{d.source}, d.shards[:]...) {
			sql := "SELECT count(*), coalesce(sum(hashtextextended(r::text, 0) >> 24), 0)::bigint FROM " + t.name + " r"
			if err := query(ctx, server, sql, &checksums[i].rows, &checksums[i].hashes); err != nil {
				return err
			}
			line = append(line, checksums[i].rows)
		}
		d.say(format, line...)
		if err := t.audit(checksums[0], checksums[1:]); err != nil {
			return err
		}
		if t.name == history {
			transactions = checksums[0].rows
		}
	}
	d.say("\nAll %d tables match the source, by a checksum of every row, after %d transactions and two kills:", len(pgbenchTables), transactions)
	d.say("none lost, none repeated, not even in %s, which has no key.", history)
	return nil
}

// audit fails unless the shards add up to the source, or for a table that goes to all, each equals it.
func (t pgbenchTable) audit(source checksum, shards []checksum) error {
	if t.shardBy != "all" {
		var sum checksum
		for _, shard := range shards {
			sum = checksum{sum.rows + shard.rows, sum.hashes + shard.hashes}
		}
		shards = []checksum{sum}
	}
	for _, got := range shards {
		if got != source {
			return fmt.Errorf("mismatch: %s has %d rows with the checksum %d in the source, and %d with %d in the shards",
				t.name, source.rows, source.hashes, got.rows, got.hashes)
		}
	}
	return nil
}
