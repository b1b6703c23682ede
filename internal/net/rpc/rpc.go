// Package rpc is how every LogPlayer process uses gRPC: one set of connection settings for both
// ends, and hand-framed messages for the calls that carry payloads.
package rpc

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/logplayer/logplayer/internal/base/limit"
)

const (
	// MaxRequest is the largest request that the daemon takes: one entry, with room to spare.
	MaxRequest = limit.Entry + 1<<20
	// MaxSpan is the largest message that carries a span or a snapshot.
	MaxSpan = 2 * limit.Entry

	// Fixed windows avoid the pings with which gRPC would otherwise measure the link.
	streamWindow = 4 << 20
	connWindow   = 16 << 20
	writeBuffer  = 256 << 10

	pingAfter   = 10 * time.Second // the least that gRPC allows
	pingTimeout = 5 * time.Second
)

// Dial returns a connection that is made on first use.
func Dial(addr string, more ...grpc.DialOption) (*grpc.ClientConn, error) {
	if err := CheckAddr(addr); err != nil {
		return nil, err
	}
	return grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(MaxSpan)),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithWriteBufferSize(writeBuffer),
		experimental.WithBufferPool(buffers),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 200 * time.Millisecond},
			MinConnectTimeout: pingTimeout,
		}),
	}, more...)...)
}

// NewServer returns a server with the standard health and reflection services.
func NewServer(maxRequest int, more ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append([]grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(maxRequest),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		grpc.WriteBufferSize(writeBuffer),
		experimental.BufferPool(buffers),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * pingAfter, Timeout: 2 * pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
		grpc.ConnectionTimeout(pingTimeout),
		grpc.WaitForHandlers(true),
	}, more...)...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	return server
}

// Serve serves until ctx ends, then ends every call and waits for its handler. Nothing is gained
// by letting calls finish: each sender asks where to resume.
func Serve(ctx context.Context, server *grpc.Server, listener net.Listener) error {
	stop := context.AfterFunc(ctx, server.Stop)
	defer stop()
	err := server.Serve(listener)
	server.Stop()
	if ctx.Err() != nil {
		return nil
	}
	return err
}
