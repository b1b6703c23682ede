// Package daemontest runs a daemon inside a test's process.
package daemontest

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/daemon"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// A Daemon keeps its port and its folder through restarts.
type Daemon struct {
	// Config is what a restart or a reload takes.
	Config config.Config
	// Stop returns once the daemon has closed its files. The end of the test calls it too.
	Stop func()
}

// Start starts a daemon with a config file's content, on a free port and in a folder of its own.
func Start(t testing.TB, yaml string) *Daemon {
	d := &Daemon{Config: check.Must(config.Parse(strings.NewReader(yaml), t.TempDir(), all.Connectors))}
	d.Config.Listen = "127.0.0.1:0"
	d.Restart(t)
	return d
}

// Restart stops the daemon if it runs, and starts it.
func (d *Daemon) Restart(t testing.TB) {
	if d.Stop != nil {
		d.Stop()
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	d.Stop = func() { cancel(); wg.Wait() }
	t.Cleanup(d.Stop)
	listen := d.Config.Listen
	load := func() (config.Config, error) {
		c := d.Config
		c.Listen = listen
		return c, nil
	}
	opened, err := daemon.Open(ctx, load, slog.New(slog.DiscardHandler))
	check.OK(t, err)
	d.Config.Listen = opened.Addr()
	wg.Go(func() {
		if err := opened.Run(ctx, nil); err != nil {
			t.Error(err)
		}
	})
}
