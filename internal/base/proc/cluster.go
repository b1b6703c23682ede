package proc

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A Cluster is a daemon and its shards, which are named kv-0, kv-1… and take a partition each.
type Cluster struct {
	Daemon *Server
	Shards []*Server
}

// ReferenceShards returns n reference shards with their data in the folder.
func ReferenceShards(binary, folder string, n int) (shards []*Server) {
	for i := range n {
		shards = append(shards, New(binary, "shard", "--data", filepath.Join(folder, fmt.Sprint("kv-", i))))
	}
	return shards
}

// StartCluster starts the shards, and then their daemon.
func StartCluster(ctx context.Context, binary, folder string, shards []*Server, more string) (_ *Cluster, err error) {
	c := &Cluster{Daemon: New(), Shards: shards}
	defer func() {
		if err != nil {
			c.Kill()
		}
	}()
	var addrs []string
	for _, shard := range shards {
		if err := shard.Start(ctx); err != nil {
			return nil, err
		}
		addrs = append(addrs, shard.Addr)
	}
	daemon, err := StartDaemon(ctx, binary, folder, addrs, more)
	if err != nil {
		return nil, err
	}
	c.Daemon = daemon
	return c, nil
}

// StartDaemon starts a daemon for the shards at the addresses, with its config and data in the
// folder. The config ends with the list of targets, followed by more.
func StartDaemon(ctx context.Context, binary, folder string, shards []string, more string) (*Server, error) {
	var config strings.Builder
	config.WriteString("targets:\n")
	for i, addr := range shards {
		fmt.Fprintf(&config, "  - {name: kv-%d, url: %q, partition: %[1]d/%[3]d}\n", i, "grpc://"+addr, len(shards))
	}
	path := filepath.Join(folder, "logplayer.yaml")
	if err := os.WriteFile(path, []byte(config.String()+more), 0o600); err != nil {
		return nil, err
	}
	daemon := New(binary, "serve", "--config", path)
	return daemon, daemon.Start(ctx)
}

// Kill ends every process.
func (c *Cluster) Kill() {
	c.Daemon.Kill()
	for _, shard := range c.Shards {
		shard.Kill()
	}
}
