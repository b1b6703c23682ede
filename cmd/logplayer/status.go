package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: "status", Short: "Show the log and the state of each target", Args: cobra.NoArgs}
	daemon := daemonFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			status, err := getStatus(cmd.Context(), conn, daemon)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printStatusJSON(status)
			}
			return printStatus(status)
		})
	}
	return cmd
}

func lag(log *pb.LogStatus, t *pb.TargetStatus) uint64 {
	return log.GetLast() - min(t.GetIndex(), log.GetLast())
}

// printStatusJSON does not use protobuf's JSON, which would quote the numbers.
func printStatusJSON(status *pb.StatusResponse) error {
	type object = map[string]any
	log, targets := status.GetLog(), []object{}
	for _, t := range status.GetTargets() {
		targets = append(targets, object{"name": t.GetName(), "state": t.GetState(), "index": t.GetIndex(), "lag": lag(log, t), "error": t.GetError()})
	}
	return json.NewEncoder(os.Stdout).Encode(object{
		"log":     object{"name": log.GetName(), "first": log.GetFirst(), "last": log.GetLast(), "error": log.GetError()},
		"targets": targets,
	})
}

func printStatus(status *pb.StatusResponse) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	log := status.GetLog()
	switch name := printable(log.GetName()); {
	case name == "": // out of reach
	case log.GetLast() == 0:
		fmt.Fprintf(out, "log %s: empty\n", name)
	case log.GetFirst() > log.GetLast():
		fmt.Fprintf(out, "log %s: trimmed up to its end at %d\n", name, log.GetLast())
	default:
		fmt.Fprintf(out, "log %s: entries %d to %d\n", name, log.GetFirst(), log.GetLast())
	}
	if log.GetError() != "" {
		fmt.Fprintln(out, printable(log.GetError()))
	}
	if len(status.GetTargets()) == 0 {
		fmt.Fprintln(out, "no targets")
		return out.Flush()
	}
	fmt.Fprintln(out, "\nTARGET\tSTATE\tINDEX\tLAG\tTAKES")
	var problems strings.Builder
	for _, t := range status.GetTargets() {
		name := printable(t.GetName())
		indexAndLag := "?\t?"
		if t.Index != nil {
			indexAndLag = fmt.Sprint(t.GetIndex(), "\t", lag(log, t))
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\n", name, t.GetState(), indexAndLag, printable(describeSelector(t.GetSelector())))
		if t.GetError() != "" && t.GetError() != log.GetError() {
			fmt.Fprintf(&problems, "\ntarget %s %s: %s\n", name, t.GetState(), printable(t.GetError()))
		}
	}
	fmt.Fprint(out, problems.String())
	return out.Flush()
}

func describeSelector(s *pb.Selector) string {
	tables := "all tables"
	if len(s.GetTables()) > 0 {
		tables = strings.Join(s.GetTables(), ", ")
	}
	if s.GetPartitions() == 0 {
		return tables
	}
	return fmt.Sprintf("partition %d/%d of %s", s.GetPartition(), s.GetPartitions(), tables)
}
