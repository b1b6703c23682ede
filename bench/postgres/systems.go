package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/logplayer/logplayer/internal/base/proc"
)

// A system is a way to copy or follow the source. Only a subscription has options.
type system struct{ name, options string }

func (s system) isSubscription() bool { return s.options != "" }

var (
	logPlayer = system{name: "LogPlayer"}
	// A subscription does not wait for its disk unless it is told to. LogPlayer always does, twice.
	byDefault = system{"subscription", "synchronous_commit = off"}
	binary    = system{"subscription, binary", "synchronous_commit = off, binary = true, streaming = on"}
	durable   = system{"subscription, binary, durable", "synchronous_commit = local, binary = true, streaming = on"}
	dumped    = system{name: "pg_dump | psql"}
)

// A mover is a system at work between the source and one target.
type mover interface {
	// copy makes the slot, and returns once the target has the tables. The mover is then running.
	copy(context.Context) error
	start(context.Context) error
	stop(context.Context) error
}

type subscription struct {
	system
	source, target *database
	slot           string
}

func (s subscription) copy(ctx context.Context) error {
	err := s.target.exec(ctx, fmt.Sprintf("CREATE SUBSCRIPTION %s CONNECTION '%s' PUBLICATION everything WITH (%s)", s.slot, s.source.url(), s.options))
	if err != nil {
		return err
	}
	return s.target.until(ctx, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
}

func (s subscription) start(ctx context.Context) error {
	return s.target.exec(ctx, "ALTER SUBSCRIPTION "+s.slot+" ENABLE")
}

func (s subscription) stop(ctx context.Context) error {
	return s.target.exec(ctx, "ALTER SUBSCRIPTION "+s.slot+" DISABLE")
}

// A dump copies the table orders, and does not follow it.
type dump struct{ source, target *database }

func (d dump) copy(context.Context) error {
	reader, writer := d.source.Command("pg_dump", "--table", "orders", d.source.url()), d.target.Command("psql", "-qX", "-v", "ON_ERROR_STOP=1", d.target.url())
	var err error
	writer.Stdin, err = reader.StdoutPipe()
	if err == nil {
		err = reader.Start()
	}
	if err != nil {
		return err
	}
	if output, err := writer.CombinedOutput(); err != nil {
		return errors.Join(fmt.Errorf("psql: %w: %s", err, output), reader.Process.Kill(), reader.Wait())
	}
	return reader.Wait()
}

func (dump) start(context.Context) error { return nil }
func (dump) stop(context.Context) error  { return nil }

// A daemon has default settings.
type daemon struct {
	*proc.Server
	binary string
}

func (g *rig) newDaemon(f *follower) (*daemon, error) {
	config := fmt.Sprintf("sources: [{name: bench, url: %q, slot: %s}]\ntargets: [{name: copy, url: %q}]\n", g.source.url(), f.slot, f.target.url())
	return g.daemonIn(g.dir, config)
}

func (g *rig) daemonIn(dir, config string) (*daemon, error) {
	path := filepath.Join(dir, "logplayer.yaml")
	return &daemon{proc.New(g.LogPlayer, "serve", "--config", path), g.LogPlayer}, os.WriteFile(path, []byte(config), 0o600)
}

func (d *daemon) copy(ctx context.Context) error {
	if err := d.Start(ctx); err != nil {
		return err
	}
	return d.wait(ctx)
}

// wait returns once the target has all that the source has committed.
func (d *daemon) wait(ctx context.Context) error {
	return d.command(ctx, "wait", "--source", "bench", "--timeout", patience.String())
}

func (d *daemon) command(ctx context.Context, args ...string) error {
	if output, err := exec.CommandContext(ctx, d.binary, append(args, "--addr", d.Addr)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func (d *daemon) start(ctx context.Context) error {
	if d.Running() {
		return nil
	}
	return d.Start(ctx)
}

func (d *daemon) stop(ctx context.Context) error { return d.Stop(ctx) }
