package shard

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/logplayer/logplayer/internal/deliver/shardserver"
)

// Options configure Serve. With the zero Options, connections are neither encrypted nor
// authenticated, so listen on loopback or a private network.
type Options struct {
	// TLS, if set, encrypts connections. Set its ClientAuth to let in only known players, and its
	// GetConfigForClient for certificates that rotate.
	TLS *tls.Config
	// Tokens let a player make every call, and ReadTokens only those that change nothing. If there
	// are none of either, no token is needed. A token has at least 16 printable ASCII characters.
	Tokens, ReadTokens []string
}

// Serve offers the store on the listener until ctx ends, and then returns nil once no method of
// the store is running. It closes the listener.
func Serve(ctx context.Context, listener net.Listener, store Store, opts Options) error {
	return shardserver.Serve(ctx, listener, store, shardserver.Options(opts))
}
