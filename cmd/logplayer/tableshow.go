package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func showTableCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: "show [NAME]", Short: "Show the columns of a registered table, or of all", Args: cobra.MaximumNArgs(1)}
	daemon := daemonFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each table")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			response, err := pb.NewLogClient(conn).GetTables(cmd.Context(), &pb.GetTablesRequest{Table: append(args, "")[0]})
			switch {
			case err != nil:
				return rpc.Unreachable("daemon", daemon.hostPort, err)
			case asJSON:
				return printTablesJSON(response.GetSchemas())
			case len(response.GetSchemas()) == 0:
				fmt.Fprintln(os.Stderr, "no table is registered. To register one: logplayer table create")
				return nil
			}
			return printTables(response.GetSchemas())
		})
	}
	return cmd
}

func printTables(schemas []*pb.Schema) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "TABLE\tCOLUMN\tTYPE")
	for _, s := range schemas {
		for _, c := range s.GetColumns() {
			fmt.Fprintf(out, "%s\t%s\t%s\n", printable(s.GetTable()), printable(c.GetName()), printable(c.GetType()))
		}
		if s.GetRescue() {
			fmt.Fprintf(out, "%s\t%s\t%v\n", printable(s.GetTable()), record.Rescued.Name, record.Rescued.Type)
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	var notes string
	for _, s := range schemas {
		if key := s.GetKey(); len(key) > 0 {
			names := make([]string, len(key))
			for i, name := range key {
				names[i] = column.Quote(name)
			}
			notes += printable(fmt.Sprintf("%s has the key %s", s.GetTable(), strings.Join(names, ","))) + "\n"
		}
		if s.GetDeadLetters() != "" {
			notes += printable(fmt.Sprintf("%s sends its dead letters to %s", s.GetTable(), s.GetDeadLetters())) + "\n"
		}
	}
	if notes == "" {
		return nil
	}
	_, err := fmt.Print("\n", notes)
	return err
}

func printTablesJSON(schemas []*pb.Schema) error {
	type shownColumn struct {
		Name string `json:"name"`
		Type string `json:"type"`
	}
	for _, s := range schemas {
		shown := struct {
			Table       string        `json:"table"`
			Columns     []shownColumn `json:"columns"`
			Rescue      bool          `json:"rescue"`
			Key         []string      `json:"key,omitempty"`
			DeadLetters string        `json:"dead_letters,omitempty"`
		}{Table: s.GetTable(), Rescue: s.GetRescue(), Key: s.GetKey(), DeadLetters: s.GetDeadLetters()}
		for _, c := range s.GetColumns() {
			shown.Columns = append(shown.Columns, shownColumn{c.GetName(), c.GetType()})
		}
		line, err := json.Marshal(shown)
		if err == nil {
			_, err = fmt.Println(printableJSON(string(line)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
