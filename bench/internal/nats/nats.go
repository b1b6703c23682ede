// Package nats sets NATS JetStream up for a benchmark: one stream on file, with a subject for each shard.
package nats

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/logplayer/logplayer/bench/internal/peer"
	"github.com/logplayer/logplayer/bench/internal/role"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/proc"
)

const stream = "bench"

func subject(shard int) string { return fmt.Sprint("s.", shard) }

// System returns the server at that path, syncing every write or at its default.
func System(binary string, syncs bool) system.System {
	name := "NATS, not syncing"
	if syncs {
		name = "NATS, syncing"
	}
	return system.System{Name: name, Syncs: syncs, Start: func(ctx context.Context, s *system.Session) error {
		return start(ctx, s, binary, syncs)
	}}
}

func start(ctx context.Context, s *system.Session, binary string, syncs bool) error {
	addrs, err := proc.FreeAddrs(1)
	if err != nil {
		return err
	}
	interval := ""
	if syncs {
		interval = "sync_interval: always"
	}
	config := filepath.Join(s.Dir, "nats.conf")
	text := fmt.Sprintf("listen: %q\njetstream {\nstore_dir: %q\nlimits {batch {max_msgs: %d}}\n%s\n}\n", addrs[0], s.Dir, bulkMessages, interval)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return err
	}
	var conn *nats.Conn
	server, err := peer.Start(ctx, exec.Command(binary, "--config", config), func(context.Context) (err error) {
		conn, err = nats.Connect(addrs[0], nats.NoReconnect())
		return err
	})
	if err != nil {
		return err
	}
	s.DeferStop(server.Kill)
	s.DeferStop(conn.Close)
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: stream, Subjects: []string{"s.*"}, Storage: jetstream.FileStorage, AllowAtomicPublish: syncs})
	if err != nil {
		return err
	}
	consumers := role.New(&Consumers{Board: s.Board.Path(), Addr: addrs[0], Count: s.Shards})
	if err := consumers.Start(ctx); err != nil {
		return err
	}
	s.DeferStop(consumers.Kill)
	s.Processes = usage.Processes{Server: server.Pid(), Receivers: []int{consumers.Pid()}}
	s.LogFiles = []string{filepath.Join(s.Dir, "jetstream", "*", "streams", stream, "msgs", "*.blk")}
	s.Producer, err = newProducer(conn, s.Shape, syncs)
	return err
}
