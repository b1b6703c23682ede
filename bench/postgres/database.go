package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

// settings keep a server's housekeeping out of the turns. It syncs, as by default.
var settings = []string{"shared_buffers = 256MB", "max_wal_size = 8GB", "checkpoint_timeout = 1h", "autovacuum = off"}

// A database is a server of its own, and a connection to it.
type database struct {
	*pgserver.Server
	conn *pgx.Conn
}

func startDatabase(ctx context.Context, dir string, more ...string) (*database, error) {
	server, err := pgserver.New(ctx, dir, append(more, settings...)...)
	if err != nil {
		return nil, err
	}
	d := &database{Server: server}
	d.conn, err = pgx.Connect(ctx, d.url())
	if err != nil {
		return nil, errors.Join(err, server.Remove())
	}
	return d, nil
}

func (d *database) url() string { return d.URL("postgres") }

func (d *database) remove() error {
	if d == nil {
		return nil
	}
	_ = d.conn.Close(context.Background()) // the server goes anyway
	return d.Remove()
}

// exec runs each text as a transaction.
func (d *database) exec(ctx context.Context, texts ...string) error {
	for _, text := range texts {
		if _, err := d.conn.Exec(ctx, text); err != nil {
			return fmt.Errorf("%.60s: %w", text, err)
		}
	}
	return nil
}

// pgbench commits without waiting for the disk, which only makes a backlog sooner.
func (d *database) pgbench(args ...string) error {
	cmd := d.Command("pgbench", append(args, d.url())...)
	cmd.Env = append(cmd.Environ(), "PGOPTIONS=-c synchronous_commit=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("pgbench: %w: %s", err, output)
	}
	return nil
}

// digest returns a table's number of rows and the sum of their hashes.
func (d *database) digest(ctx context.Context, table string) (digest string, err error) {
	query := "SELECT format('%s rows that hash to %s', count(*), sum(hash_record_extended(r, 0))) FROM " + table + " r"
	err = d.conn.QueryRow(ctx, query).Scan(&digest)
	return digest, err
}

// until polls a query until it returns true.
func (d *database) until(ctx context.Context, query string, args ...any) error {
	for {
		var ok bool
		if err := d.conn.QueryRow(ctx, query, args...).Scan(&ok); err != nil || ok {
			return err
		}
		if err := retry.Sleep(ctx, 10*time.Millisecond, nil); err != nil {
			return fmt.Errorf("waiting for %s: %w", query, err)
		}
	}
}
