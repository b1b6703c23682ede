package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ingest/files"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func appendCommand() *cobra.Command {
	var name string
	var parser jsonl.Parser
	cmd := &cobra.Command{
		Use:   "append [FILE]...",
		Short: "Append JSON Lines to the log",
		Long: `Append JSON Lines to the log, from files or from standard input.

Each line is one transaction: a mutation, or an array of them. A mutation has a table, an op (put,
delete, add or truncate; put if absent), a key, a value, and perhaps a partition. A bad line stops
the command: the lines before it are in the log, and none after it.`,
		Example: `  echo '{"table":"users","key":"alice","value":{"city":"Zürich"}}' | logplayer append
  logplayer append --producer import --table users --key id users.jsonl`,
	}
	daemon := daemonFlag(cmd)
	daemon.pooled = true
	cmd.Flags().StringVar(&name, "producer", "", "a `NAME` under which a second run goes on where the first stopped")
	cmd.Flags().StringVar(&parser.Table, "table", "", "take each line as a bare record for this `TABLE`")
	cmd.Flags().StringVar(&parser.Key, "key", "", "with --table, the `FIELD` that holds each record's key")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		for _, flag := range []string{"producer", "table", "key"} {
			if f := cmd.Flag(flag); f.Changed {
				if err := limit.CheckName(flag, f.Value.String()); err != nil {
					return usageError{err}
				}
			}
		}
		if parser.Key != "" && parser.Table == "" {
			return usagef("--key needs --table")
		}
		input, err := files.NewInput(paths)
		if err != nil {
			return err
		}
		return daemon.withClient(func(c *client.Client) error {
			producer, err := c.Producer(cmd.Context(), client.ProducerOptions{Name: name})
			if err != nil {
				return err
			}
			job := &files.Job{Input: input, Parser: &parser, Producer: producer, Name: name}
			return daemon.anyNode().withConn(func(conn *grpc.ClientConn) error {
				job.OnTable = func(table string) { warnIfUndelivered(cmd.Context(), conn, table) }
				return appendAll(cmd.Context(), job)
			})
		})
	}
	return cmd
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

func appendAll(ctx context.Context, job *files.Job) error {
	before := job.Producer.Progress().Number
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
			bar.set(job.Input.Done.Load(), job.Input.Size)
		}
	}

	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
	}
	closeErr := job.Producer.Close(ctx)
	bar.clear()
	summary := describeAppend(before, job.Producer.Progress())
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

func describeAppend(before uint64, after client.Progress) string {
	text := "appended " + words.Count(after.Number-before, "transaction")
	if after.Number > before && after.Index > 0 { // a producer that has switched to another node has no index
		text += fmt.Sprintf(", up to index %d", after.Index)
	}
	if before > 0 {
		text += fmt.Sprintf(" (%d went in before)", before)
	}
	return text
}
