package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/shard"
)

func shardCommand() *cobra.Command {
	var data string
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
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, opts, err := listen.open()
		if err != nil {
			return err
		}
		defer listener.Close()
		store, err := bolt.Open(data)
		if err != nil {
			return err
		}
		newLogger().Info("serving", "listen", listener.Addr().String(), "data", data)
		return errors.Join(shard.Serve(cmd.Context(), listener, store, opts), store.Close())
	}
	return cmd
}
