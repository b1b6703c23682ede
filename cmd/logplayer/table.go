package main

import (
	"context"
	"fmt"
	"os"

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
	return group("table", "Register a table's columns, show them, or drop it", createTableCommand(), showTableCommand(), dropTableCommand())
}

// columnFlags say where a table's columns come from.
type columnFlags struct {
	columns, added string
	proto, message string
	imports        []string
	infer, format  string
}

func createTableCommand() *cobra.Command {
	var from columnFlags
	var key string
	var schema pb.Schema
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Register a table, or add optional columns to one",
		Long: `Register a table, so that the log checks its records and targets give them typed columns.

The types are Delta's: boolean, byte, short, integer, long, float, double, decimal(P,S), string, binary,
date, timestamp, timestamp_ntz, array<T>, map<K,V> and struct<NAME:T,…>; and json, for any value. Follow
one with "not null" to require a value. For numbers since 1970, give a time its unit: date(days), or
timestamp(s), (ms), (us) or (ns). For text with no offset, give it a zone: timestamp(UTC) or
timestamp(ms,Europe/Berlin). Put a name with a space or any of ,:<>() in backticks.`,
		Example: `  logplayer table create events --columns 'id:long not null,tags:array<string>' --rescue
  logplayer table create events --add note:string
  logplayer table create users --infer users.csv --key id --dead-letters refused
  logplayer table create orders --proto shop.proto --message shop.Order`,
		Args: cobra.ExactArgs(1),
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().StringVar(&from.columns, "columns", "", "a `LIST` of NAME:TYPE")
	cmd.Flags().StringVar(&from.added, "add", "", "a `LIST` of NAME:TYPE for a registered table to gain")
	cmd.Flags().StringVar(&from.infer, "infer", "", "choose the columns for the records in this `FILE`, or take a Delta table's")
	cmd.Flags().StringVar(&from.format, "format", "", "that file's `FORMAT` (default: by its extension)")
	cmd.Flags().StringVar(&from.proto, "proto", "", "take the columns from a message in this .proto `FILE`")
	cmd.Flags().StringVar(&from.message, "message", "", "the message's `NAME`, if the file leaves a choice")
	cmd.Flags().StringArrayVarP(&from.imports, "import-path", "I", nil, "another `DIR` in which to look for the file's imports")
	cmd.Flags().StringVar(&key, "key", "", "the `COLUMNS` whose values are each record's key, with commas between them")
	cmd.Flags().BoolVar(&schema.Rescue, "rescue", false, "keep unknown and mistyped fields in the column _rescued, and refuse no record for them")
	cmd.Flags().StringVar(&schema.DeadLetters, "dead-letters", "", "send each record that does not fit to this `TABLE`, and refuse no batch for it")
	cmd.MarkFlagsOneRequired("columns", "proto", "infer", "add", "rescue", "dead-letters")
	cmd.MarkFlagsMutuallyExclusive("columns", "proto", "infer", "add")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		schema.Table = args[0]
		err := limit.CheckName("table", schema.GetTable())
		if err == nil && cmd.Flag("dead-letters").Changed {
			err = limit.CheckName("dead-letter table", schema.GetDeadLetters())
		}
		if err != nil {
			return usageError{err}
		}
		if cmd.Flag("key").Changed {
			schema.Key, err = column.ParseNames(key)
			if err != nil {
				return usagef("--key: %w", err)
			}
		}
		fields, adds, err := from.read(cmd)
		if err == nil && !adds {
			err = record.CheckColumns(fields)
		}
		if err != nil {
			return err
		}
		for _, f := range fields {
			schema.Columns = append(schema.Columns, &pb.Column{Name: f.Name, Type: f.String()})
		}
		return daemon.withConn(func(conn *grpc.ClientConn) error {
			response, err := pb.NewLogClient(conn).CreateTable(cmd.Context(), &pb.CreateTableRequest{Schema: &schema, Adds: adds})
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

// read returns the columns, and whether they are only those that the table is to gain.
func (f *columnFlags) read(cmd *cobra.Command) (fields []column.Field, adds bool, err error) {
	has := cmd.Flags().Changed
	switch {
	case !has("proto") && (has("message") || has("import-path")):
		return nil, false, usagef("--message and --import-path need --proto")
	case !has("infer") && has("format"):
		return nil, false, usagef("--format needs --infer")
	case has("proto"):
		fields, err = f.readProto(cmd.Context())
	case has("infer"):
		fields, err = inferColumns(cmd.Context(), f.infer, f.format)
		if err == nil {
			_, err = fmt.Println(printable(column.Format(fields)))
		}
	case has("columns"):
		fields, err = parseColumnsFlag("columns", f.columns)
	case has("add"):
		fields, err = parseColumnsFlag("add", f.added)
		return fields, true, err
	default:
		return nil, true, nil
	}
	return fields, false, err
}

func parseColumnsFlag(flag, list string) ([]column.Field, error) {
	fields, err := column.ParseList(list)
	if err != nil {
		return nil, usagef("--%s: %w", flag, err)
	}
	return fields, nil
}

func (f *columnFlags) readProto(ctx context.Context) ([]column.Field, error) {
	message, err := protofile.Message(ctx, f.proto, f.message, f.imports)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(os.Stderr, "taking the columns of message", message.FullName())
	return record.ColumnsOf(message)
}

func dropTableCommand() *cobra.Command {
	var confirmed bool
	cmd := &cobra.Command{
		Use:   "drop NAME",
		Short: "Forget a registered table, so that its name is free",
		Long:  "Forget a registered table, so that its name is free. Its records stay in the log and in targets.",
		Args:  cobra.ExactArgs(1),
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().BoolVar(&confirmed, "yes", false, "go ahead; without it, nothing is changed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := limit.CheckName("table", args[0]); err != nil {
			return usageError{err}
		}
		const effects = "Its records stay in the log and in targets. New ones are not checked, and get no columns or key, until it is registered again."
		return daemon.withConn(func(conn *grpc.ClientConn) (err error) {
			log := pb.NewLogClient(conn)
			if confirmed {
				_, err = log.DropTable(cmd.Context(), &pb.DropTableRequest{Table: args[0]})
			} else {
				_, err = log.GetTables(cmd.Context(), &pb.GetTablesRequest{Table: args[0]})
			}
			switch {
			case err != nil:
				return rpc.Unreachable("daemon", daemon.hostPort, err)
			case !confirmed:
				fmt.Fprintf(os.Stderr, "If you go ahead, table %s is no longer registered. %s\n", printable(args[0]), effects)
				return errNotConfirmed
			}
			fmt.Fprintf(os.Stderr, "table %s is dropped. %s\n", printable(args[0]), effects)
			return nil
		})
	}
	return cmd
}
