package main

import (
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/rpc"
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
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, err := listen()
		if err != nil {
			return err
		}
		defer listener.Close()
		store, err := bolt.Open(data)
		if err != nil {
			return err
		}
		newLogger().Info("serving", "listen", listener.Addr().String(), "data", data)
		return errors.Join(shard.Serve(cmd.Context(), listener, store, shard.Options{}), store.Close())
	}
	return cmd
}

// shardListenFlags adds --listen and --insecure, and returns the function that obeys them.
func shardListenFlags(cmd *cobra.Command) func() (net.Listener, error) {
	var listen address
	var insecure bool
	cmd.Flags().Var(&listen, "listen", "where to serve gRPC")
	required(cmd, "listen")
	insecureFlag(cmd, &insecure)
	return func() (net.Listener, error) {
		listener, err := rpc.Listen(listen.hostPort, insecure)
		if errors.Is(err, rpc.ErrExposed) {
			return nil, fmt.Errorf("%w. Use 127.0.0.1, or allow it with --insecure", err)
		}
		return listener, err
	}
}
