package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/tool/shardcheck"
)

func checkShardCommand() *cobra.Command {
	var opts shardcheck.Options
	var restart string
	cmd := &cobra.Command{
		Use:   "check-shard --shard ADDR [--restart CMD]",
		Short: "Check that a scratch shard, in any language, keeps the protocol",
		Long: "Check that a scratch shard, in any language, keeps the protocol: resends, overlaps, gaps, foreign logs,\n" +
			"two players racing, large entries, and with --restart a position that survives a kill.\n\n" +
			"It writes made-up records that it cannot remove, so give it a shard with an empty store.",
		Example: "  logplayer check-shard --shard 127.0.0.1:7700\n" +
			"  logplayer check-shard --shard 127.0.0.1:7700 --restart 'docker restart --time 0 my-shard'",
		Args: cobra.NoArgs,
	}
	shard := shardFlag(cmd)
	required(cmd, "shard")
	cmd.Flags().StringVar(&restart, "restart", "", "a shell `CMD` that kills the shard, starts it again in the background, and exits")
	cmd.Flags().BoolVar(&opts.PositionsOnly, "positions-only", false, "do not read records back, for a shard that does not file them under their keys")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", time.Minute, "how long each check may take; 0 is for ever")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case opts.Timeout < 0:
			return usagef("--timeout %v is negative", opts.Timeout)
		case restart != "":
			opts.Restart = func(ctx context.Context) error { return runShell(ctx, restart) }
		case cmd.Flag("restart").Changed:
			return usagef("--restart is empty: give it a command, or leave it out")
		}
		dial, err := shard.dialOptions()
		if err != nil {
			return err
		}
		opts.Addr, opts.Dial = shard.hostPort, dial
		opts.Passed = func(check string) { fmt.Println("ok:", check) }
		unchecked, err := shardcheck.Run(cmd.Context(), opts)
		for _, what := range unchecked {
			fmt.Println("not checked:", what)
		}
		return err
	}
	return cmd
}

// runShell runs a command with its output on standard error. It must not use a pipe, because a shard that the command
// starts would hold the pipe open.
func runShell(ctx context.Context, command string) error {
	sh := exec.CommandContext(ctx, "sh", "-c", command)
	sh.Stdout, sh.Stderr = os.Stderr, os.Stderr
	return sh.Run()
}
