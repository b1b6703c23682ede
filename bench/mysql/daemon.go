package mysql

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/logplayer/logplayer/internal/base/proc"
)

// A daemon has default settings. It must be killed.
type daemon struct {
	*proc.Server
	binary string
}

// newDaemon returns one that has copied the tables, and has stopped. Its target may be nil.
func (r *run) newDaemon(ctx context.Context, source, target *server) (*daemon, error) {
	dir, err := os.MkdirTemp(r.Dir, "daemon-")
	if err != nil {
		return nil, err
	}
	config, path := fmt.Sprintf("sources: [{name: bench, url: %q}]\n", source.URL("bench")), filepath.Join(dir, "logplayer.yaml")
	if target != nil {
		config += fmt.Sprintf("targets: [{name: copy, url: %q}]\n", target.URL("bench"))
		if err := target.Exec(ctx, "CREATE DATABASE bench"); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return nil, err
	}
	d := &daemon{proc.New(r.LogPlayer, "serve", "--config", path), r.LogPlayer}
	if err := d.catchUp(ctx); err != nil {
		d.Kill()
		return nil, err
	}
	return d, d.Stop(ctx)
}

// catchUp starts the daemon, and returns once its log and its target have all that the source has committed.
func (d *daemon) catchUp(ctx context.Context) error {
	if err := d.Start(ctx); err != nil {
		return err
	}
	output, err := exec.CommandContext(ctx, d.binary, "wait", "--source", "bench", "--timeout", patience.String(), "--addr", d.Addr).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s%s", err, output, d.Output())
	}
	return nil
}
