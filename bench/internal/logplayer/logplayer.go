// Package logplayer sets LogPlayer up for a benchmark.
package logplayer

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/logplayer/logplayer/bench/internal/role"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/internal/base/proc"
)

// A Binary is the path of the product.
type Binary string

// Discarding returns the daemon with discarding shards in one process.
func (b Binary) Discarding() system.System {
	return system.System{Name: "LogPlayer", Syncs: true, Start: func(ctx context.Context, s *system.Session) error {
		_, err := b.Start(ctx, s, Shards{Count: s.Shards})
		return err
	}}
}

// Bolt returns the daemon with shards that commit to bbolt, in one process.
func (b Binary) Bolt() system.System {
	return system.System{Name: "LogPlayer to bbolt", Syncs: true, Start: func(ctx context.Context, s *system.Session) error {
		_, err := b.Start(ctx, s, Shards{Count: s.Shards, Bolt: s.Dir})
		return err
	}}
}

// Start fills in a session with a daemon, a producer and a process for each group of shards. The
// groups need only their Count and Bolt.
func (b Binary) Start(ctx context.Context, s *system.Session, groups ...Shards) (*proc.Cluster, error) {
	shards, addrs, err := StartShards(ctx, s, groups...)
	if err != nil {
		return nil, err
	}
	daemon, err := b.Daemon(s.Dir, addrs)
	if err != nil {
		return nil, err
	}
	return &proc.Cluster{Daemon: daemon, Shards: shards}, connect(ctx, s, daemon)
}

// StartShards starts a process for each group, and returns the shards' addresses by partition.
func StartShards(ctx context.Context, s *system.Session, groups ...Shards) (servers []*proc.Server, addrs []string, err error) {
	total := 0
	for _, g := range groups {
		total += g.Count
	}
	for _, g := range groups {
		g.Board, g.First, g.Of = s.Board.Path(), len(addrs), total
		server := role.New(&g)
		if err := server.Start(ctx); err != nil {
			return nil, nil, err
		}
		s.DeferStop(server.Kill)
		s.Processes.Receivers = append(s.Processes.Receivers, server.Pid())
		servers, addrs = append(servers, server), append(addrs, role.Addrs(server)...)
	}
	return servers, addrs, nil
}

// Daemon returns a daemon, not yet started, for the log in the folder. All its settings are defaults,
// except that a fast disk must not fill the log within a turn.
func (b Binary) Daemon(dir string, addrs []string) (*proc.Server, error) {
	var config strings.Builder
	config.WriteString("log: {max_bytes: 1TiB}\ntargets: [\n")
	for i, addr := range addrs {
		fmt.Fprintf(&config, "  {name: kv-%d, url: \"grpc://%s\", partition: %[1]d/%[3]d},\n", i, addr, len(addrs))
	}
	config.WriteString("  ]\n")
	path := filepath.Join(dir, "logplayer.yaml")
	return proc.New(string(b), "serve", "--config", path), os.WriteFile(path, []byte(config.String()), 0o600)
}

// LogDir returns where the daemon of a folder keeps its log.
func LogDir(dir string) string { return filepath.Join(dir, "data", "log") }

// Segments returns the pattern for that log's segment files.
func Segments(dir string) string { return filepath.Join(LogDir(dir), "*.wal") }

// connect starts the daemon and opens the session's producer.
func connect(ctx context.Context, s *system.Session, daemon *proc.Server) error {
	if err := daemon.Start(ctx); err != nil {
		return err
	}
	s.DeferStop(daemon.Kill)
	producer, err := NewProducer(ctx, daemon.Addr)
	if err != nil {
		return err
	}
	s.Defer(producer.Close)
	s.Producer, s.Processes.Server, s.LogFiles = producer, daemon.Pid(), []string{Segments(s.Dir)}
	return nil
}
