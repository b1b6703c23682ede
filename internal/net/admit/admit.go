// Package admit bounds what clients can make the daemon hold: connections, streams, and the
// bytes of requests that have yet to reach the log.
package admit

import (
	"context"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Each stream can have gRPC hold a window of bytes before the daemon asks for them. Windows share
// windowBytes, within these bounds.
const (
	windowBytes = 256 << 20
	minWindow   = 64 << 10
	maxWindow   = 4 << 20
)

// reserve is how many connections and streams operators may have past the limits.
const reserve = 64

// A Gate keeps one gRPC server within its limits.
type Gate struct {
	Connections, Streams, Bytes Meter

	spare Meter // connections past the limit
	room  *semaphore.Weighted
}

// New returns a gate. The largest request must fit in the bytes.
func New(connections, streams int, bytes int64) *Gate {
	g := &Gate{room: semaphore.NewWeighted(bytes)}
	g.Connections.limit, g.Streams.limit, g.Bytes.limit, g.spare.limit = int64(connections), int64(streams), bytes, reserve
	return g
}

// A Meter counts the use of one limit.
type Meter struct {
	limit   int64
	used    atomic.Int64
	reached atomic.Uint64
}

func (m *Meter) take() bool {
	for used := m.used.Load(); used < m.limit; used = m.used.Load() {
		if m.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
	return false
}

func (m *Meter) give() { m.used.Add(-1) }

func (m *Meter) refuse(what string) error {
	m.reached.Add(1)
	return rpc.Crowded(m.limit, what)
}

// Usage returns the meter's reading.
func (m *Meter) Usage() *pb.Usage {
	return &pb.Usage{Used: uint64(m.used.Load()), Limit: uint64(m.limit), Reached: m.reached.Load()}
}

// ServerOptions put the gate before a server that listens on the gate's Listener. Only calls of
// the log and its rows are limited, so that an operator can still see and fix a daemon in a flood.
func (g *Gate) ServerOptions() []grpc.ServerOption {
	limited := func(method string) bool {
		return strings.HasPrefix(method, "/"+pb.Log_ServiceDesc.ServiceName+"/") || strings.HasPrefix(method, "/"+pb.Rows_ServiceDesc.ServiceName+"/")
	}
	return []grpc.ServerOption{
		grpc.StaticStreamWindowSize(int32(min(max(windowBytes/g.Streams.limit, minWindow), maxWindow))),
		grpc.MaxConcurrentStreams(uint32(min(g.Streams.limit, 1<<30) + reserve)),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			defer connOf(ctx).busy()()
			if limited(info.FullMethod) {
				if err := connOf(ctx).admit(); err != nil {
					return nil, err
				}
			}
			return next(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			defer connOf(stream.Context()).busy()()
			if !limited(info.FullMethod) {
				return next(service, stream)
			}
			if err := connOf(stream.Context()).admit(); err != nil {
				return err
			}
			if !g.Streams.take() {
				return g.Streams.refuse("streams")
			}
			defer g.Streams.give()
			if !info.IsClientStream {
				return next(service, stream)
			}
			metered := g.meter(stream)
			defer metered.close()
			return next(service, metered)
		}),
	}
}
