package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func getCommand() *cobra.Command {
	var request pb.GetRequest
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "get --shard ADDR TABLE KEY",
		Short:   "Print one value from a shard",
		Long:    "Print one value from a shard. It fails if there is no such key.",
		Example: "  logplayer get --shard 127.0.0.1:7700 users alice --min-index 42",
		Args:    cobra.ExactArgs(2),
	}
	shard := shardFlag(cmd)
	required(cmd, "shard")
	cmd.Flags().Uint64Var(&request.MinIndex, "min-index", 0, "first wait until the shard has committed this `INDEX`")
	cmd.Flags().StringVar(&request.LogName, "log", "", "the `NAME` of the log that --min-index counts in, if several feed the shard")
	timeoutFlag(cmd, &timeout, 10*time.Second)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Table, request.Key = args[0], []byte(args[1])
		ctx, cancel := withTimeout(cmd.Context(), timeout)
		defer cancel()
		return shard.withConn(func(conn *grpc.ClientConn) error {
			response, err := pb.NewShardClient(conn).Get(ctx, &request)
			switch {
			case status.Code(err) == codes.DeadlineExceeded && request.GetMinIndex() > 0:
				return fmt.Errorf("timed out after %v waiting for the shard at %v to reach index %d", timeout, shard, request.GetMinIndex())
			case err != nil:
				return rpc.Unreachable("shard", shard.hostPort, err)
			case response.Value == nil:
				return fmt.Errorf("table %q has no key %q", args[0], args[1])
			case isTerminal(os.Stdout):
				_, err = fmt.Println(printable(string(response.GetValue())))
			default:
				_, err = os.Stdout.Write(append(response.GetValue(), '\n'))
			}
			return err
		})
	}
	return cmd
}
