package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/jsonl"
)

func readCommand() *cobra.Command {
	var opts client.ReadOptions
	cmd := &cobra.Command{
		Use:     "read",
		Short:   "Print the log's entries as JSON Lines",
		Example: "  logplayer read --from 100 --to 200\n  logplayer read --follow",
		Args:    cobra.NoArgs,
	}
	daemon := daemonFlag(cmd)
	cmd.Flags().Uint64Var(&opts.From, "from", 0, "the first `INDEX` (default: the oldest in the log)")
	cmd.Flags().Uint64Var(&opts.To, "to", 0, "the last `INDEX` (default: the newest)")
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "wait for new entries")
	cmd.Flags().BoolVar(&opts.Extended, "extended", false, "show a source's alters, copies, partial puts and pieces as the log has them")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flag("to").Changed && opts.To < max(opts.From, 1) {
			return usagef("--to %d comes before the first index to read, %d", opts.To, max(opts.From, 1))
		}
		var log txlog.Description
		err := daemon.withConn(func(conn *grpc.ClientConn) (err error) {
			log, err = remote.Over(conn).Describe(cmd.Context(), 0)
			return rpc.Unreachable("daemon", daemon.hostPort, err)
		})
		if err != nil {
			return err
		}
		if base := log.Base.Index(); opts.From == 0 && base > 0 {
			fmt.Fprintf(os.Stderr, "the entries up to %d are trimmed\n", base)
		}
		return daemon.withClient(func(c *client.Client) error { return read(cmd.Context(), c, opts, log.End.Index()) })
	}
	return cmd
}

func read(ctx context.Context, c *client.Client, opts client.ReadOptions, end uint64) error {
	bar := outputProgress("reading")
	defer bar.clear()
	bar.enabled = bar.enabled && !opts.Follow
	if opts.To != 0 {
		end = min(end, opts.To)
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	appendEntry := jsonl.AppendEntry
	if opts.Extended {
		appendEntry = jsonl.AppendExtendedEntry
	}
	var line []byte
	for e, err := range c.Read(ctx, opts) {
		if err != nil && opts.Follow && ctx.Err() != nil {
			break // a signal is how following ends
		}
		if err == nil {
			line = appendEntry(line[:0], e)
			_, err = out.Write(line)
		}
		if err == nil && opts.Follow && e.Index() >= end {
			err = out.Flush()
		}
		if status.Code(err) == codes.FailedPrecondition && !opts.Extended {
			err = fmt.Errorf("%w, with --extended", err)
		}
		if err != nil {
			return errors.Join(err, out.Flush())
		}
		bar.set(e.Index(), end)
	}
	return out.Flush()
}
