package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/systemd"
	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/shard"
)

func shardCommand() *cobra.Command {
	var data string
	var format logFormat
	cmd := &cobra.Command{
		Use:     "shard --data DIR --listen ADDR",
		Short:   "Run the reference shard, a key-value store on bbolt",
		Example: "  logplayer shard --data ./kv-0 --listen 127.0.0.1:7700",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&data, "data", "", "the `DIR` that holds the store")
	required(cmd, "data")
	listen := shardListenFlags(cmd)
	listen.securityFlags(cmd)
	format.flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		logger := format.logger(os.Stderr)
		listener, opts, err := listen.open(logger)
		if err != nil {
			return err
		}
		defer listener.Close()
		store, err := bolt.Open(data)
		if err != nil {
			return err
		}
		logger.Info("serving", "listen", listener.Addr().String(), "data", data)
		group, ctx := errgroup.WithContext(cmd.Context())
		group.Go(func() error { return shard.Serve(ctx, listener, store, opts) })
		// No probe: a long commit, which holds up the store's Position, is no reason for a restart.
		group.Go(func() error { systemd.Attend(ctx, logger, func() {}); return nil })
		return errors.Join(group.Wait(), store.Close())
	}
	return cmd
}
