package main

import (
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/protofile"
	"github.com/logplayer/logplayer/internal/row/record"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func tableCommand() *cobra.Command {
	return group("table", "Register a table's columns, or show them", createTableCommand(), showTableCommand())
}

func createTableCommand() *cobra.Command {
	var columns, file, message string
	var imports []string
	var schema pb.Schema
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Register a table, or add optional columns to one",
		Long: `Register a table, so that the log checks its records and a Delta target gives them typed columns.
To add optional columns, run it again with all of them.

The types are Delta's: boolean, byte, short, integer, long, float, double, decimal(P,S), string, binary,
date, timestamp, timestamp_ntz, array<T>, map<K,V> and struct<NAME:T,…>. Follow one with "not null" to
require a value. For numbers since 1970, give a time its unit: date(days), or timestamp(s), (ms), (us) or (ns).`,
		Example: `  logplayer table create events --columns id:long,note:string
  logplayer table create events --columns 'id:long not null,tags:array<string>' --rescue
  logplayer table create orders --proto shop.proto --message shop.Order`,
		Args: cobra.ExactArgs(1),
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().StringVar(&columns, "columns", "", "a `LIST` of NAME:TYPE")
	cmd.Flags().StringVar(&file, "proto", "", "take the columns from a message in this .proto `FILE`")
	cmd.Flags().StringVar(&message, "message", "", "the message's `NAME`, if the file leaves a choice")
	cmd.Flags().StringArrayVarP(&imports, "import-path", "I", nil, "another `DIR` in which to look for the file's imports")
	cmd.Flags().BoolVar(&schema.Rescue, "rescue", false, "keep unknown and mistyped fields in the column _rescued, and refuse no record for them")
	cmd.MarkFlagsOneRequired("columns", "proto")
	for _, flag := range []string{"proto", "message", "import-path"} {
		cmd.MarkFlagsMutuallyExclusive("columns", flag)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := limit.CheckName("table", args[0]); err != nil {
			return usageError{err}
		}
		var fields []column.Field
		if file != "" {
			fields, err = protofile.Columns(cmd.Context(), file, message, imports)
		} else {
			fields, err = column.ParseList(columns)
			if err != nil {
				return usagef("--columns: %w", err)
			}
		}
		if err == nil {
			err = record.CheckColumns(fields)
		}
		if err != nil {
			return err
		}
		schema.Table = args[0]
		for _, f := range fields {
			schema.Columns = append(schema.Columns, &pb.Column{Name: f.Name, Type: f.String()})
		}
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			response, err := pb.NewLogClient(conn).CreateTable(cmd.Context(), &pb.CreateTableRequest{Schema: &schema})
			if err != nil {
				return rpc.Unreachable("daemon", daemon.hostPort, err)
			}
			verb := "already has"
			if response.GetChanged() {
				verb = "now has"
			}
			fmt.Fprintf(os.Stderr, "table %s %s %s\n", printable(args[0]), verb, words.Count(len(response.GetSchema().GetColumns()), "column"))
			return nil
		})
	}
	return cmd
}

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
	return out.Flush()
}

func printTablesJSON(schemas []*pb.Schema) error {
	type shownColumn struct {
		Name string `json:"name"`
		Type string `json:"type"`
	}
	for _, s := range schemas {
		shown := struct {
			Table   string        `json:"table"`
			Columns []shownColumn `json:"columns"`
			Rescue  bool          `json:"rescue"`
		}{Table: s.GetTable(), Rescue: s.GetRescue()}
		for _, c := range s.GetColumns() {
			shown.Columns = append(shown.Columns, shownColumn{c.GetName(), c.GetType()})
		}
		line, err := json.Marshal(shown)
		if err == nil {
			_, err = os.Stdout.Write(append(line, '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
