package scale

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/logplayer"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

// shape is that of the delivery benchmark's latency, so that the figures compare.
var shape = system.Shape{Shards: 10, Size: 1024}

// embedded is the config of a log that a fast disk does not fill within a run.
const embedded = "max_bytes: 1TiB"

// A rig is one log, its shards, and the load between them.
type rig struct {
	*system.Session
	binary logplayer.Binary
	shards []string

	writer   *proc.Server
	producer *producer
	load     *load.Load

	// Only a log on Kafka has these.
	cluster *kafkatest.Cluster
	topic   string
}

// withRig gives f running shards, and then ends all that f has started.
func (r *run) withRig(ctx context.Context, f func(*rig) error) error {
	g := &rig{binary: r.LogPlayer}
	start := func(ctx context.Context, s *system.Session) (err error) {
		g.Session, g.load = s, s.Load()
		_, g.shards, err = logplayer.StartShards(ctx, s, logplayer.Shards{Count: s.Shards})
		return err
	}
	return system.System{Start: start}.Run(ctx, r.Dir, shape, func(*system.Session) error { return f(g) })
}

// start starts a daemon with an empty disk.
func (g *rig) start(ctx context.Context, log string, shards []string) (*proc.Server, error) {
	dir, err := os.MkdirTemp(g.Dir, "daemon-")
	if err != nil {
		return nil, err
	}
	var targets []string
	for i, addr := range shards {
		targets = append(targets, fmt.Sprintf("{name: kv-%d, url: %q, partition: %[1]d/%[3]d}", i, "grpc://"+addr, len(shards)))
	}
	path := filepath.Join(dir, "logplayer.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, "log: {%s}\ntargets: [%s]\n", log, strings.Join(targets, ", ")), 0o600); err != nil {
		return nil, err
	}
	daemon := proc.New(string(g.binary), "serve", "--config", path)
	g.DeferStop(daemon.Kill)
	return daemon, daemon.Start(ctx)
}

// startWriter starts the log's first daemon, and gives the load to it.
func (g *rig) startWriter(ctx context.Context, log string, shards []string) (err error) {
	g.writer, err = g.start(ctx, log, shards)
	if err != nil {
		return err
	}
	g.Processes.Server = g.writer.Pid()
	return g.connect(ctx, g.writer.Addr)
}

// connect has the load go on through a new producer.
func (g *rig) connect(ctx context.Context, addrs ...string) (err error) {
	g.producer, err = newProducer(ctx, strings.Join(addrs, ","))
	if err != nil {
		return err
	}
	g.Defer(g.producer.close)
	g.load.Producer = g.producer
	return nil
}

// awaitLevel returns once each daemon knows that all shards have all that was acknowledged.
func (g *rig) awaitLevel(ctx context.Context, daemons ...*proc.Server) error {
	for _, daemon := range daemons {
		c, err := client.New(daemon.Addr, client.Options{})
		if err != nil {
			return err
		}
		err = c.Wait(ctx, g.producer.producer.Progress().Index)
		_ = c.Close() // it has written nothing
		if err != nil {
			return fmt.Errorf("a player has not caught up: %w", err)
		}
	}
	return nil
}
