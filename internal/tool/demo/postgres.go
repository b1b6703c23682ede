package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A postgresDemo has a PostgreSQL server as its source, and another for each shard.
type postgresDemo struct {
	demo
	source *pgserver.Server
	shards [shards]*pgserver.Server
	daemon *proc.Server
	conn   *grpc.ClientConn // to the daemon, once it has started
}

// Postgres runs the demo of a sharded PostgreSQL database, and describes each step on out. It leaves nothing behind.
func Postgres(ctx context.Context, binary string, out io.Writer) (err error) {
	if err := findPostgres(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 2*timeLimit, fmt.Errorf("the demo did not finish in %v", 2*timeLimit))
	defer cancel()
	folder, err := os.MkdirTemp("", "logplayer-demo-")
	if err != nil {
		return err
	}
	config := filepath.Join(folder, "logplayer.yaml")
	d := &postgresDemo{demo: demo{out: out, began: time.Now()}, daemon: proc.New(binary, "serve", "--config", config)}
	defer func() {
		stopped := d.stop()
		// Ctrl-C also stops the servers, so report the signal and not the errors that follow from it.
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
		err = errors.Join(err, stopped, os.RemoveAll(folder))
	}()

	d.say("Starting %d PostgreSQL servers in %s: a source with pgbench's tables, and %d empty shards.", 1+shards, folder, shards)
	if err := d.startServers(ctx, folder); err != nil {
		return err
	}
	if err := os.WriteFile(config, []byte(d.config()), 0o600); err != nil {
		return err
	}
	if err := d.underPgbench(ctx, d.runScenario); err != nil {
		return err
	}
	if _, err := d.admin.Wait(ctx, &pb.WaitRequest{Sources: []string{sourceName}}); err != nil {
		return rpc.Plain(err)
	}
	d.say("\npgbench has stopped.")
	d.show(d.status(ctx))
	if err := d.compare(ctx); err != nil {
		return err
	}
	return d.cutOver(ctx)
}

func findPostgres() error {
	bin, err := pgserver.Bin()
	if err != nil {
		return err
	}
	for _, program := range []string{"initdb", "postgres", "pgbench", "pg_dump"} {
		if _, err := exec.LookPath(filepath.Join(bin, program)); err != nil {
			return fmt.Errorf("there is no %s in %s. Install the package postgresql (for pgbench, on some systems postgresql-contrib), "+
				"or set POSTGRES_BIN to its programs' folder", program, bin)
		}
	}
	return nil
}

func (d *postgresDemo) startServers(ctx context.Context, folder string) error {
	if err := os.Chmod(folder, 0o711); err != nil { // root's servers run as another user
		return err
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		d.source, err = pgserver.New(ctx, folder)
		if err != nil {
			return err
		}
		return d.fillSource(ctx)
	})
	for i := range d.shards {
		group.Go(func() (err error) {
			d.shards[i], err = pgserver.New(ctx, folder)
			return err
		})
	}
	return group.Wait()
}

func (d *postgresDemo) stop() (err error) {
	d.daemon.Kill()
	if d.conn != nil {
		err = d.conn.Close()
	}
	for _, server := range append(d.shards[:], d.source) {
		if server != nil {
			err = errors.Join(err, server.Remove())
		}
	}
	return err
}

const sourceName = "bank"

func (d *postgresDemo) config() string {
	config := fmt.Sprintf("sources:\n  - name: %s\n    url: %s\n    tables:\n", sourceName, d.source.URL("postgres"))
	for _, t := range pgbenchTables {
		config += fmt.Sprintf("      - {name: %s, shard_by: %s}\n", t.name, t.shardBy)
	}
	config += "targets:\n"
	for i, shard := range d.shards {
		config += fmt.Sprintf("  - {name: pg-%d, partition: %[1]d/%d, url: %q}\n", i, shards, shard.URL("postgres"))
	}
	return config
}

func (d *postgresDemo) runScenario(ctx context.Context) (err error) {
	d.say("\npgbench is running on the source. Starting a daemon with this config:\n")
	d.say("  %s", strings.ReplaceAll(strings.TrimSpace(d.config()), "\n", "\n  "))
	if err := d.daemon.Start(ctx); err != nil {
		return err
	}
	d.conn, err = rpc.Dial(d.daemon.Addr)
	if err != nil {
		return err
	}
	d.admin = pb.NewAdminClient(d.conn)
	if _, err := d.admin.Wait(ctx, &pb.WaitRequest{Sources: []string{sourceName}}); err != nil {
		return rpc.Plain(err)
	}
	d.say("\nIt has made the tables on the shards and copied their rows, and now follows the source's WAL.")
	if err := d.watch(ctx, 2100*time.Millisecond, true); err != nil {
		return err
	}
	if err := d.migrate(ctx); err != nil {
		return err
	}
	for _, victim := range []struct {
		name, meanwhile string
		kill            func() error
		start           func(context.Context) error
	}{
		{"shard pg-1", "The other shards go on.", func() error { return d.shards[1].Stop(ctx, pgserver.Kill) }, d.shards[1].Start},
		{"the daemon", "pgbench goes on, and the source keeps what the log lacks.", func() error { d.daemon.Kill(); return nil }, d.daemon.Start},
	} {
		if err := victim.kill(); err != nil {
			return err
		}
		d.say("\nKilled %s with SIGKILL. %s", victim.name, victim.meanwhile)
		if err := d.watch(ctx, 2100*time.Millisecond, false); err != nil {
			return err
		}
		d.say("\nStarting %s again.", victim.name)
		if err := victim.start(ctx); err != nil {
			return err
		}
		if err := d.watch(ctx, 2100*time.Millisecond, true); err != nil {
			return err
		}
	}
	return nil
}
