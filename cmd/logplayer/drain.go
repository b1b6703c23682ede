package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func drainCommand() *cobra.Command {
	var request pb.DrainRequest
	var timeout, linger time.Duration
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Move a node's streams to others, and wait until its log is delivered",
		Long: `Prepare a node of a pool to be stopped. It takes no new streams, and asks open ones to move. Once
they have, it takes no more appends, and the command ends when every target has all of its log.

The daemon stays so, also if the command fails, until --cancel or a restart.`,
		Args: cobra.NoArgs,
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "fail after this `TIME`, such as 10m (default: never)")
	cmd.Flags().BoolVar(&request.Cancel, "cancel", false, "take streams again")
	cmd.Flags().DurationVar(&linger, "linger", 0,
		"wait  this `TIME` before exiting, also after a failure, so that the outcome is scraped before the daemon is stopped")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case timeout < 0 || linger < 0:
			return usagef("--timeout and --linger cannot be negative")
		case request.GetCancel() && linger > 0:
			return usagef("--linger is for a drain, not for --cancel")
		}
		err := drain(cmd.Context(), daemon, &request, timeout)
		_ = retry.Sleep(cmd.Context(), linger, nil) // a signal cuts it short, and the outcome stands
		return err
	}
	return cmd
}

func drain(ctx context.Context, daemon *address, request *pb.DrainRequest, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return daemon.withConn(func(conn *grpc.ClientConn) error {
		switch response, err := pb.NewAdminClient(conn).Drain(ctx, request); {
		case status.Code(err) == codes.DeadlineExceeded:
			return fmt.Errorf("the daemon is not drained after %v, and still takes no new streams. To see what it waits for: logplayer status", timeout)
		case err != nil:
			return rpc.Unreachable("daemon", daemon.hostPort, err)
		case response.Index == nil:
			fmt.Fprintln(os.Stderr, "the daemon keeps no log of its own, so it has nothing to drain")
		case request.GetCancel():
			fmt.Fprintln(os.Stderr, "the daemon takes streams again")
		default:
			fmt.Fprintf(os.Stderr, "drained: every target has the log up to its end at index %d\n", response.GetIndex())
		}
		return nil
	})
}
