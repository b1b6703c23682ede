package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func targetCommand() *cobra.Command {
	return group("target", "Pause, move or rebuild a target",
		actCommand(pb.Action_ACTION_PAUSE, "pause NAME", "Send a target nothing more until it is resumed",
			"The pause outlasts a restart. The target keeps its hold, so the log fills meanwhile."),
		actCommand(pb.Action_ACTION_RESUME, "resume NAME", "End a pause, and give a forgotten target its hold again", ""),
		actCommand(pb.Action_ACTION_SKIP, "skip NAME INDEX", "Pass the entry that a target is halted on",
			"The target's store never gets its part of that entry. The audit record keeps it, so --yes needs a --reason."),
		actCommand(pb.Action_ACTION_SEEK, "seek NAME INDEX|latest", "Move a target, so that it goes on after an index",
			"Its data stays as it is. It takes on its present tables and partition, whatever it was fed with."),
		actCommand(pb.Action_ACTION_RESEED, "reseed NAME", "Empty a target and rebuild it",
			"One that takes a source's tables gets a snapshot of those. Any other needs a log that still has its first entry."),
		actCommand(pb.Action_ACTION_FORGET, "forget NAME", "Let go of a hold, so that the log can be trimmed past it",
			"The hold may be that of a target, of a former target or of a reader."),
		auditCommand())
}

func producerCommand() *cobra.Command {
	return group("producer", "Forget a producer", actCommand(pb.Action_ACTION_FORGET_PRODUCER, "forget NAME",
		"Drop a producer's number and checkpoint", "Its entries stay. A producer that takes the name again starts over."))
}

// actCommand returns the command for one action. Without --yes, an action that loses data only describes what it would
// do.
func actCommand(action pb.Action, use, short, more string) *cobra.Command {
	request := pb.ActRequest{Action: action}
	cmd := &cobra.Command{Use: use, Short: short, Long: short + ". " + more, Args: cobra.ExactArgs(1)}
	switch action {
	case pb.Action_ACTION_SKIP, pb.Action_ACTION_SEEK:
		cmd.Args = cobra.ExactArgs(2)
	case pb.Action_ACTION_RECOPY:
		cmd.Args = cobra.MinimumNArgs(1)
	case pb.Action_ACTION_RESEED:
		cmd.Flags().BoolVar(&request.FromLog, "from-log", false, "replay the log, even if the target has a source")
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().StringVar(&request.Reason, "reason", "", "a `TEXT` for the audit record")
	if action != pb.Action_ACTION_PAUSE && action != pb.Action_ACTION_RESUME {
		cmd.Flags().BoolVar(&request.Confirmed, "yes", false, "accept the loss; without it, nothing is changed")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Name = args[0]
		lacksReason := action == pb.Action_ACTION_SKIP && request.GetReason() == ""
		switch {
		case request.GetReason() == "TEXT":
			return usagef("--reason takes your own words in place of TEXT")
		case lacksReason && request.GetConfirmed():
			return usagef("a skip needs --reason, for the audit record")
		}
		if action == pb.Action_ACTION_RECOPY {
			request.Tables = args[1:]
		} else if len(args) > 1 && (args[1] != "latest" || action != pb.Action_ACTION_SEEK) {
			index, err := strconv.ParseUint(args[1], 10, 64)
			if err != nil {
				return usagef("%q is not an index", args[1])
			}
			request.Index = &index
		}
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			response, err := pb.NewAdminClient(conn).Act(cmd.Context(), &request)
			if err != nil {
				return rpc.Unreachable("daemon", daemon.hostPort, err)
			}
			if err := printOutcome(cmd, response); err == nil || !lacksReason {
				return err
			}
			return fmt.Errorf("%w, and say why with --reason", errNotConfirmed)
		})
	}
	return cmd
}

var errNotConfirmed = errors.New("nothing was changed. To go ahead, add --yes")

func printOutcome(cmd *cobra.Command, response *pb.ActResponse) error {
	description := printable(words.WithFlags(response.GetDescription(), connectionFlags(cmd)))
	if !response.GetDone() {
		fmt.Fprintln(os.Stderr, "If you go ahead,", description)
		return errNotConfirmed
	}
	fmt.Fprintln(os.Stderr, description)
	return nil
}
