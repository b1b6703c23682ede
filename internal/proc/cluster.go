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

// StartCluster starts the shards, and then a daemon with its config and data in the folder. The
// config ends with the list of targets, followed by more.
func StartCluster(ctx context.Context, binary, folder string, shards []*Server, more string) (*Cluster, error) {
	path := filepath.Join(folder, "logplayer.yaml")
	c := &Cluster{Daemon: New(binary, "serve", "--config", path), Shards: shards}
	if err := c.start(ctx, path, more); err != nil {
		c.Kill()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, path, more string) error {
	var config strings.Builder
	config.WriteString("targets:\n")
	for i, shard := range c.Shards {
		if err := shard.Start(ctx); err != nil {
			return err
		}
		fmt.Fprintf(&config, "  - {name: kv-%d, url: \"grpc://%s\", partition: %[1]d/%[3]d}\n", i, shard.Addr, len(c.Shards))
	}
	if err := os.WriteFile(path, []byte(config.String()+more), 0o600); err != nil {
		return err
	}
	return c.Daemon.Start(ctx)
}

// Kill ends every process.
func (c *Cluster) Kill() {
	c.Daemon.Kill()
	for _, shard := range c.Shards {
		shard.Kill()
	}
}
