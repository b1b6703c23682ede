package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func cutoverCommand() *cobra.Command {
	var request pb.CutOverRequest
	var patience time.Duration
	cmd := &cobra.Command{
		Use:   "cutover SOURCE",
		Short: "Make a PostgreSQL target take its source's place",
		Long: `Make a PostgreSQL target take its source's place. Without --yes, it lists what it would do and what stands in the way.

While writes go on, it builds the rest of the schema and compares all rows. Once they have stopped, it sets the
sequences and stops feeding the target for good. It can be run again after any failure.`,
		Example: "  logplayer cutover shop\n  logplayer cutover shop --read-only --yes",
		Args:    cobra.ExactArgs(1),
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().StringArrayVar(&request.Targets, "target", nil, "the `NAME` of a target to cut over; may be repeated (default: all PostgreSQL targets of the source)")
	cmd.Flags().BoolVar(&request.Confirmed, "yes", false, "go ahead; without it, nothing is changed")
	cmd.Flags().BoolVar(&request.ReadOnly, "read-only", false, "once all is ready, make the source read-only and end its sessions")
	cmd.Flags().BoolVar(&request.UndoReadOnly, "undo-read-only", false, "only make the source writable again")
	cmd.Flags().BoolVar(&request.NoOwner, "no-owner", false, "leave owners and privileges out")
	cmd.Flags().DurationVar(&patience, "wait", 30*time.Second, "how long to wait for writes to stop, once all is ready")
	cmd.MarkFlagsMutuallyExclusive("read-only", "undo-read-only")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Source, request.PatienceMillis = args[0], uint64(patience.Milliseconds())
		err := daemon.withConn(func(conn *grpc.ClientConn) error {
			call, err := pb.NewAdminClient(conn).CutOver(cmd.Context(), &request)
			if err == nil {
				err = rpc.Each(call, func(r *pb.CutOverResponse) error {
					text := printable(words.Pasteable(r.GetText(), connectionFlags(cmd)))
					if r.GetIsObstacle() {
						text = "in the way: " + text
					}
					_, err := fmt.Println(text)
					return err
				})
			}
			return rpc.Unreachable("daemon", daemon.hostPort, err)
		})
		if err == nil && !request.GetConfirmed() && !request.GetUndoReadOnly() {
			return errNotConfirmed
		}
		return err
	}
	return cmd
}
