package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/storage/archive"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func backupCommand() *cobra.Command {
	var name string
	var replace bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Back up a running daemon's log, or a shard",
		Long: "Back up a running daemon's log and operator state, or the store of a reference shard.\n" +
			"FILE may be - for standard output. A name that ends in .gz or .tgz is gzipped.",
		Example: "  logplayer backup log.tar\n  logplayer backup kv-0.tar.gz --target kv-0\n" +
			"  logplayer backup - --shard 127.0.0.1:7700 | zstd > kv-0.tar.zst",
		Args: cobra.ExactArgs(1),
	}
	shard, daemon := shardFlag(cmd), daemonFlag(cmd)
	cmd.Flags().StringVar(&name, "target", "", "back up the store of the target with this `NAME`, through the daemon")
	cmd.Flags().BoolVar(&replace, "replace", false, "replace FILE if it exists, once the new backup is whole")
	cmd.MarkFlagsMutuallyExclusive("shard", "target")
	cmd.MarkFlagsMutuallyExclusive("shard", "addr")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from := daemonBackup(daemon, name)
		if cmd.Flag("shard").Changed {
			from = shardBackup(shard)
		}
		bar := newProgress("backing up")
		bar.bytes = true
		m, err := saveBackup(cmd.Context(), from, args[0], replace, bar.set)
		bar.clear()
		if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		fmt.Fprintf(os.Stderr, "Backed up %s (%s).\n", printable(m.String()), words.Bytes(m.Bytes()))
		return nil
	}
	return cmd
}

func saveBackup(ctx context.Context, from archive.Sender, path string, replace bool, progress archive.Progress) (*archive.Manifest, error) {
	switch info, err := os.Stat(path); {
	case path == "":
		return nil, usagef("FILE is empty")
	case path == "-":
		return streamBackup(ctx, from, os.Stdout, progress)
	case err != nil || info.Mode().IsRegular():
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) == 0:
		return nil, fmt.Errorf("%s is not a file or a pipe. Name the file to make", path)
	default: // such as a shell's >(…), whose name must stay
		pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		defer pipe.Close()
		return streamBackup(ctx, from, pipe, progress)
	}
	m, err := archive.Save(ctx, from, path, replace, progress)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists. Choose another name, or add --replace", path)
	}
	return m, err
}

func streamBackup(ctx context.Context, from archive.Sender, to *os.File, progress archive.Progress) (*archive.Manifest, error) {
	if isTerminal(to) {
		return nil, usagef("a backup is not for a terminal. Name a file, or send it through a pipe")
	}
	m, err := archive.Copy(ctx, from, to, progress)
	if info, _ := to.Stat(); err == nil && info != nil && info.Mode().IsRegular() {
		err = to.Sync()
	}
	return m, err
}

func daemonBackup(daemon *address, target string) archive.Sender {
	return func(ctx context.Context, send func([]byte) error) error {
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			call, err := pb.NewAdminClient(conn).BackUpData(ctx, &pb.BackUpDataRequest{Target: target})
			if err == nil {
				err = rpc.Each(call, func(r *pb.BackUpDataResponse) error { return send(r.GetData()) })
			}
			return rpc.Unreachable("daemon", daemon.hostPort, err)
		})
	}
}

func shardBackup(shard *address) archive.Sender {
	return func(ctx context.Context, send func([]byte) error) error {
		return shard.withShard(func(conn connector.Conn) error { return conn.BackUp(ctx, send) })
	}
}
