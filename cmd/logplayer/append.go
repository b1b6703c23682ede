package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ingest/files"
	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

func appendCommand() *cobra.Command {
	var format string
	var parser jsonl.Parser
	job := &files.Job{Parser: &parser, Note: func(line string) { fmt.Fprintln(os.Stderr, printable(line)) }}
	cmd := &cobra.Command{
		Use:   "append [FILE]...",
		Short: "Append mutations, or the records of JSON, CSV, Parquet or Avro files",
		Long: `Append to the log, from files or from standard input.

With --table, the input is records: JSON, CSV, TSV, Parquet or Avro, plain or compressed. Without
it, each line is one transaction in JSON: a mutation, or an array of them. A mutation has a table,
an op (put, delete, add or truncate; put if absent), a key, a value, and perhaps a partition.

A bad line stops the command, unless its table has a dead-letter table: the lines before it are in
the log, and none after it.`,
		Example: `  echo '{"table":"users","key":"alice","value":{"city":"Zürich"}}' | logplayer append
  logplayer append --producer import --table users --key id users.jsonl
  logplayer append --producer import --table orders orders/*.csv.gz`,
	}
	daemon := daemonFlag(cmd)
	daemon.pooled = true
	cmd.Flags().StringVar(&job.Name, "producer", "", "a `NAME` under which each file is loaded once, and a second run goes on where the first stopped")
	cmd.Flags().BoolVar(&job.AsNew, "as-new", false, "with --producer, load all of a file unless it is what was last loaded from its path")
	cmd.Flags().StringVar(&parser.Table, "table", "", "take the input as bare records for this `TABLE`")
	cmd.Flags().StringVar(&parser.Key, "key", "", "with --table, the `FIELD` that holds each record's key")
	cmd.Flags().StringVar(&format, "format", "", "the `FORMAT`, if not the file's extension: json, csv, tsv, parquet or avro, and perhaps .gz or .zst")
	cmd.Flags().StringVar(&job.Locale.DecimalMark, "decimal-mark", "", "the `MARK` in the numbers of CSV, if the file does not show it: point or comma")
	cmd.Flags().StringVar(&job.Locale.DateOrder, "date-order", "", "the `ORDER` in the dates of CSV, if the file does not show it: dmy or mdy")
	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		if err := checkAppendFlags(cmd, job, format); err != nil {
			return usageError{err}
		}
		job.Input, err = files.NewInput(paths, format)
		if err != nil {
			return err
		}
		if file := job.Input.NeedsTable(); file != "" && parser.Table == "" {
			return problem.Errorf("%s holds bare records", file).Fix("Name their table with --table")
		}
		return daemon.withClient(func(c *client.Client) error {
			producer, err := c.Producer(cmd.Context(), client.ProducerOptions{Name: job.Name})
			if err != nil {
				return err
			}
			job.Producer = producer
			job.Schema, err = findSchema(cmd.Context(), daemon, parser.Table)
			if err != nil && job.Input.NeedsTable() != "" {
				return errors.Join(err, producer.Close(cmd.Context()))
			} else if err != nil { // JSON needs no columns, and the producer may reach a daemon that this call cannot
				job.Note(fmt.Sprintf("warning: %v. A line that is not JSON will stop the command", err))
			}
			return daemon.anyNode().withConn(func(conn *grpc.ClientConn) error {
				job.OnTable = func(table string) { warnIfUndelivered(cmd.Context(), conn, table) }
				return appendAll(cmd.Context(), job, producer)
			})
		})
	}
	return cmd
}

func checkAppendFlags(cmd *cobra.Command, job *files.Job, format string) error {
	for _, flag := range []string{"producer", "table", "key"} {
		if f := cmd.Flag(flag); f.Changed {
			if err := limit.CheckName(flag, f.Value.String()); err != nil {
				return err
			}
		}
	}
	switch {
	case job.Parser.Key != "" && job.Parser.Table == "":
		return errors.New("--key needs --table")
	case job.AsNew && job.Name == "":
		return errors.New("--as-new needs --producer")
	}
	_, _, err := formats.OfFile("", format)
	return cmp.Or(err, job.Locale.Check())
}

// findSchema returns a table's schema from the first daemon that knows, or the zero one if it is not registered.
func findSchema(ctx context.Context, daemon *address, table string) (schema span.Schema, err error) {
	if table == "" {
		return schema, nil
	}
	nodes, _, err := rpc.SplitPool(daemon.hostPort)
	for _, node := range nodes {
		err = (&address{hostPort: node, cmd: daemon.cmd}).withConn(func(conn *grpc.ClientConn) error {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			response, err := pb.NewLogClient(conn).GetTables(ctx, &pb.GetTablesRequest{Table: table})
			if status.Code(err) == codes.NotFound {
				return nil
			} else if err != nil {
				return fmt.Errorf("cannot get the columns of table %q: %w", table, rpc.Unreachable("daemon", node, err))
			}
			for _, found := range response.GetSchemas() {
				encoded, _ := proto.Marshal(found) // it has just been decoded
				schema, err = span.DecodeSchema(encoded)
			}
			return err
		})
		if err == nil {
			break
		}
	}
	return schema, err
}

// warnIfUndelivered warns if no target takes a table. It stays silent if the daemon does not answer, since the append
// can go on without it.
func warnIfUndelivered(ctx context.Context, conn *grpc.ClientConn, table string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	response, _ := pb.NewAdminClient(conn).FindUndelivered(ctx, &pb.FindUndeliveredRequest{Tables: []string{table}})
	for _, part := range response.GetUndelivered() {
		fmt.Fprintln(os.Stderr, "warning: no target of the daemon takes", printable(part))
	}
}

func appendAll(ctx context.Context, job *files.Job, producer *client.Producer) error {
	before := producer.Progress().Number
	bar := newProgress("appending")
	bar.bytes = true
	bar.enabled = bar.enabled && (job.Input.Size > 0 || !isTerminal(os.Stdin)) // not while someone types

	// A read of standard input cannot be interrupted, so after a signal this goroutine is left to
	// end with the process. It appends nothing more, since the producer is closed.
	done := make(chan error, 1)
	go func() { done <- job.Run(ctx) }()
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	var stopped error
	for running := true; running; {
		select {
		case stopped = <-done:
			running = false
		case <-ctx.Done():
			stopped, running = context.Cause(ctx), false
		case <-ticker.C:
			read, size := job.Input.Done.Load(), job.Input.Size
			if size > 0 { // parts of a Parquet file are read twice
				read = min(read, size)
			}
			bar.set(read, size)
		}
	}

	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
	}
	closeErr := producer.Close(ctx)
	bar.clear()
	summary := describeAppend(before, job.Skipped.Load(), producer.Progress())
	if closeErr == nil {
		summary += describeMisfits(job)
	}
	switch code := status.Code(closeErr); {
	case code == codes.InvalidArgument || code == codes.ResourceExhausted: // the log has acknowledged all that it took
		return fmt.Errorf("%w; %s", job.Blame(closeErr), summary)
	case closeErr != nil && job.Name != "":
		return fmt.Errorf("%w; %s. Run the same command again to go on", closeErr, summary)
	case closeErr != nil:
		return fmt.Errorf("%w; %s, and perhaps the next few. With --producer, a second run would go on exactly", closeErr, summary)
	case stopped != nil:
		return fmt.Errorf("%w; %s", stopped, summary)
	}
	fmt.Fprintln(os.Stderr, summary)
	return nil
}

func describeAppend(before, skipped uint64, after client.Progress) string {
	text := "appended " + words.Count(after.Number-before, "transaction")
	if after.Number > before && after.Index > 0 { // a producer that has switched to another node has no index
		text += fmt.Sprintf(", up to index %d", after.Index)
	}
	if skipped > 0 {
		text += fmt.Sprintf(" (%d went in before)", skipped)
	}
	return text
}

func describeMisfits(job *files.Job) (text string) {
	if rescued := job.Rescued.Load(); rescued > 0 {
		text += fmt.Sprintf("; %s had fields that went to _rescued", words.Count(rescued, "record"))
	}
	if dead := job.Dead.Load(); dead > 0 {
		text += fmt.Sprintf("; %s went to the dead-letter table %s", words.Count(dead, "record"), printable(job.Schema.DeadLetters()))
	}
	return text
}
