package shard

import (
	"context"
	"net"

	"github.com/logplayer/logplayer/internal/shardserver"
)

// Options configure Serve. There are none yet; the zero value will always mean the defaults.
type Options struct{}

// Serve offers the store on the listener until ctx ends, and then returns nil once no method of
// the store is running. It closes the listener.
//
// Connections are neither encrypted nor authenticated, so listen on loopback or a private network.
func Serve(ctx context.Context, listener net.Listener, store Store, _ Options) error {
	return shardserver.Serve(ctx, listener, store)
}
