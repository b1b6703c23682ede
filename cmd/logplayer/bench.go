package main

import (
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/tool/selfbench"
	"github.com/logplayer/logplayer/shard"
)

func benchCommand() *cobra.Command {
	opts := selfbench.Options{Out: os.Stdout}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure delivery on your own disk and network",
		Long: `Measure delivery on your own disk and network, beside a bare sync and a bare round trip.

It runs a daemon of its own, which keeps up to 512 MiB in a temporary folder, and delivers to sinks:
shards that discard their data. To measure a network, start a sink at its far end.`,
		Example: "  logplayer bench --data /var/lib\n  logplayer bench --sink host-a:7700 --sink host-b:7700",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			for i, addr := range opts.Sinks {
				if err := rpc.CheckAddr(addr); err != nil {
					return usagef("--sink: %w", err)
				} else if i >= selfbench.MaxSinks || slices.Contains(opts.Sinks[:i], addr) {
					return usagef("--sink takes up to %d different addresses", selfbench.MaxSinks)
				}
			}
			opts.Binary, err = os.Executable()
			if err != nil {
				return err
			}
			return selfbench.Run(cmd.Context(), opts)
		},
	}
	cmd.Flags().StringVar(&opts.Dir, "data", ".", "a `DIR` on the disk to measure")
	cmd.Flags().StringArrayVar(&opts.Sinks, "sink", nil, "the `ADDR` of a running sink; may be repeated (default: one on this machine)")
	cmd.Flags().DurationVar(&opts.Each, "time", 2*time.Second, "how long each measure takes")

	sink := &cobra.Command{Use: "sink --listen ADDR", Short: "Run a shard that discards its data", Args: cobra.NoArgs}
	listen := shardListenFlags(sink)
	sink.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, opts, err := listen.open(newLogger())
		if err != nil {
			return err
		}
		newLogger().Info("serving", "listen", listener.Addr().String())
		return shard.Serve(cmd.Context(), listener, new(selfbench.Sink), opts)
	}
	cmd.AddCommand(sink)
	return cmd
}
