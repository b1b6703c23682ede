package main

import (
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func dumpCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:     "dump --shard ADDR",
		Short:   "Print one snapshot of a shard as JSON Lines",
		Example: "  logplayer dump --shard 127.0.0.1:7700\n  logplayer dump --target copy",
		Args:    cobra.NoArgs,
	}
	shard, daemon := shardFlag(cmd), daemonFlag(cmd)
	cmd.Flags().StringVar(&name, "target", "", "instead of --shard, the `NAME` of a target to read through the daemon")
	cmd.MarkFlagsOneRequired("shard", "target")
	cmd.MarkFlagsMutuallyExclusive("shard", "target")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		d := dumper{bar: outputProgress("dumping")}
		defer d.bar.clear()
		if cmd.Flag("target").Changed {
			return daemon.withConn(func(conn *grpc.ClientConn) error {
				err := snapshotTarget(cmd.Context(), conn, name, func(r *pb.SnapshotTargetResponse) error { return d.print(r.GetPart()) })
				return rpc.Unreachable("daemon", daemon.hostPort, err)
			})
		}
		return shard.withShard(func(conn connector.Conn) error { return conn.Snapshot(cmd.Context(), d.print) })
	}
	return cmd
}

type dumper struct {
	bar   *progress
	count uint64
	lines []byte
}

func (d *dumper) print(part *pb.SnapshotResponse) error {
	d.lines = d.lines[:0]
	for _, r := range part.GetRecords() {
		d.lines = jsonl.AppendRecord(d.lines, r.GetTable(), r.GetKey(), r.GetValue())
	}
	d.count += uint64(len(part.GetRecords()))
	d.bar.set(d.count, 0)
	_, err := os.Stdout.Write(d.lines)
	return err
}
