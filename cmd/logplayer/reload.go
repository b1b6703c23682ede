package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Have the daemon read its config file again",
		Long: "Have the daemon read its config file again, as SIGHUP does. It adds, changes and removes targets, sources and tokens,\n" +
			"and disturbs no other. A config that it cannot use is refused, and the old one stays.",
		Args: cobra.NoArgs,
	}
	daemon := daemonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			changes, err := pb.NewAdminClient(conn).Reload(cmd.Context(), &pb.ReloadRequest{})
			if err != nil {
				return rpc.Unreachable("daemon", daemon.hostPort, err)
			}
			say := func(text string) { fmt.Fprintln(os.Stderr, printable(words.Pasteable(text, connectionFlags(cmd)))) }
			for _, name := range changes.GetAdded() {
				say("added target " + name)
			}
			for _, name := range changes.GetChanged() {
				say("changed target " + name)
			}
			for _, name := range changes.GetRemoved() {
				say(fmt.Sprintf("removed target %s. Any hold that it has stays until: logplayer target forget %s", name, words.Arg(name)))
			}
			for _, name := range changes.GetStartedSources() {
				say("started source " + name)
			}
			for _, name := range changes.GetStoppedSources() {
				say(fmt.Sprintf("stopped source %s. Unless it was dropped, PostgreSQL keeps WAL for it. "+
					"To end that, give `source drop` a --config that still has it", name))
			}
			say("reloaded")
			return nil
		})
	}
	return cmd
}
