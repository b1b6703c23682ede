package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/shard"
)

func shardCommand() *cobra.Command {
	var data string
	var listen address
	var insecure bool
	cmd := &cobra.Command{
		Use:     "shard --data DIR --listen ADDR",
		Short:   "Run the reference shard, a key-value store on bbolt",
		Example: "  logplayer shard --data ./kv-0 --listen 127.0.0.1:7700",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			listener, err := rpc.Listen(listen.hostPort, insecure)
			if errors.Is(err, rpc.ErrExposed) {
				return fmt.Errorf("%w. Use 127.0.0.1, or allow it with --insecure", err)
			} else if err != nil {
				return err
			}
			defer listener.Close()
			store, err := bolt.Open(data)
			if err != nil {
				return err
			}
			newLogger().Info("serving", "listen", listener.Addr().String(), "data", data)
			return errors.Join(shard.Serve(cmd.Context(), listener, store, shard.Options{}), store.Close())
		},
	}
	cmd.Flags().StringVar(&data, "data", "", "the `DIR` that holds the store")
	cmd.Flags().Var(&listen, "listen", "where to serve gRPC")
	insecureFlag(cmd, &insecure)
	required(cmd, "data", "listen")
	return cmd
}
