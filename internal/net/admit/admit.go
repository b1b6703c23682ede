// Package admit bounds what clients can make the daemon hold: connections, streams, and the
// bytes of requests that have yet to reach the log.
package admit

import (
	"context"
	"strings"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// gRPC buffers up to one flow-control window for each stream before the daemon reads it. The streams divide windowBytes
// between them, within these bounds.
const (
	windowBytes = 256 << 20
	minWindow   = 64 << 10
	maxWindow   = 4 << 20
)

// reserve is how many connections and streams operators may have past the limits.
const reserve = 64

// A Gate keeps a daemon's listeners within its limits.
type Gate struct {
	Connections, Streams, Bytes Meter

	spare      Meter // connections past the limit
	byteBudget *semaphore.Weighted
}

// New returns a gate. The largest request must fit in the bytes.
func New(connections, streams int, bytes int64) *Gate {
	g := &Gate{byteBudget: semaphore.NewWeighted(bytes)}
	g.Connections.limit = int64(connections)
	g.Streams.limit = int64(streams)
	g.Bytes.limit = bytes
	g.spare.limit = reserve
	return g
}

// ServerOptions put the gate before a server that listens on the gate's Listener. Only calls of
// the log, its rows and OTLP are limited, so that an operator can still see and fix a daemon in a flood.
func (g *Gate) ServerOptions() []grpc.ServerOption {
	limited := func(method string) bool {
		return strings.HasPrefix(method, "/"+pb.Log_ServiceDesc.ServiceName+"/") || strings.HasPrefix(method, "/"+pb.Rows_ServiceDesc.ServiceName+"/") ||
			strings.HasPrefix(method, "/opentelemetry.")
	}
	return []grpc.ServerOption{
		grpc.StaticStreamWindowSize(int32(min(max(windowBytes/g.Streams.limit, minWindow), maxWindow))),
		grpc.MaxConcurrentStreams(uint32(min(g.Streams.limit, 1<<30) + reserve)),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			defer connOf(ctx).startCall()()
			if limited(info.FullMethod) {
				if err := connOf(ctx).admit(); err != nil {
					return nil, err
				}
			}
			return next(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			defer connOf(stream.Context()).startCall()()
			if !limited(info.FullMethod) {
				return next(service, stream)
			}
			if err := connOf(stream.Context()).admit(); err != nil {
				return err
			}
			if !g.Streams.tryAcquire() {
				return g.Streams.refuse("streams")
			}
			defer g.Streams.release()
			if !info.IsClientStream {
				return next(service, stream)
			}
			metered := g.meter(stream)
			defer metered.close()
			return next(service, metered)
		}),
	}
}
