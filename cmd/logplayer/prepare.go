package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func prepareCommand() *cobra.Command {
	var f serveFlags
	var request pb.PrepareSourceRequest
	cmd := &cobra.Command{
		Use:   "prepare NAME",
		Short: "Print the statements that a source's database still needs, or run them",
		Long: "Print the statements that a source's database still needs, or with --yes run them, waiting at most 2 s for a lock.\n" +
			"It asks the daemon, unless it is given --config or --source. It exits 0 once nothing more is needed.",
		Example: "  logplayer source prepare shop --source shop=postgres://app@db/shop --yes",
		Args:    cobra.ExactArgs(1),
	}
	daemon := daemonFlag(cmd)
	f.registerEndpoints(cmd)
	cmd.Flags().BoolVar(&request.Confirmed, "yes", false, "run the statements")
	cmd.Flags().BoolVar(&request.Full, "full", false, "give every PostgreSQL table REPLICA IDENTITY FULL")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		request.Source = args[0]
		var response *pb.PrepareSourceResponse
		if f.file != "" || f.sources != nil {
			response, err = f.prepare(cmd.Context(), &request)
		} else {
			err = daemon.withConn(func(conn *grpc.ClientConn) (err error) {
				response, err = pb.NewAdminClient(conn).PrepareSource(cmd.Context(), &request)
				return rpc.Unreachable("daemon", daemon.hostPort, err)
			})
		}
		if err != nil {
			return err
		}
		return printNeeds(&request, response)
	}
	return cmd
}

func (f *serveFlags) prepare(ctx context.Context, request *pb.PrepareSourceRequest) (*pb.PrepareSourceResponse, error) {
	c, err := f.config()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(c.Sources, func(s source.Config) bool { return s.Name == request.GetSource() })
	if i < 0 {
		return nil, fmt.Errorf("there is no source named %q in --config or --source", request.GetSource())
	}
	return c.Sources[i].Prepare(ctx, request, nil, config.NewTakers(c.Targets))
}

// printNeeds prints a script that psql takes, in which all but the statements that are still to be run is a comment.
func printNeeds(request *pb.PrepareSourceRequest, response *pb.PrepareSourceResponse) error {
	left := 0
	for _, need := range response.GetNeeds() {
		fmt.Println("--", printable(need.GetCause()))
		if need.GetError() != "" {
			fmt.Println("-- not done:", printable(need.GetError()))
		}
		prefix := "-- done: "
		if !need.GetDone() {
			prefix = ""
			left++
		}
		for _, statement := range need.GetStatements() {
			fmt.Printf("%s%s;\n", prefix, printable(statement))
		}
	}
	if response.GetAdvice() != "" {
		fmt.Printf("-- %s.\n", printable(response.GetAdvice()))
	}
	switch {
	case left == 0:
		fmt.Fprintf(os.Stderr, "source %s needs nothing more\n", printable(request.GetSource()))
		return nil
	case request.GetConfirmed():
		return fmt.Errorf("source %s still needs %s. Have an administrator see to what is printed above", request.GetSource(), words.Count(left, "change"))
	}
	return fmt.Errorf("source %s needs %s, and %w", request.GetSource(), words.Count(left, "change"), errNotConfirmed)
}
