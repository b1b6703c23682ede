package floor

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/logplayer/logplayer/bench/internal/role"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

var answering = grpc.StreamDesc{StreamName: "Answer", ClientStreams: true, ServerStreams: true, Handler: answer}

func answer(_ any, stream grpc.ServerStream) error {
	for {
		if _, err := rpc.Receive(stream); err != nil {
			return err
		}
		if err := stream.SendMsg(&emptypb.Empty{}); err != nil {
			return err
		}
	}
}

// Answerer is the role of gRPC servers that answer each message with an empty one.
type Answerer struct{ Servers int }

func (a *Answerer) Serve(ctx context.Context, listen string) error {
	listeners, err := role.Listen(listen, a.Servers)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, l := range listeners {
		server := rpc.NewServer(rpc.MaxRequest)
		server.RegisterService(&grpc.ServiceDesc{ServiceName: "Floor", Streams: []grpc.StreamDesc{answering}}, nil)
		group.Go(func() error { return rpc.Serve(ctx, server, l) })
	}
	return group.Wait()
}

// RoundTrip times n rounds. A round spreads so many bytes over open streams, each on its own
// connection to one other process, and ends with the last answer.
func RoundTrip(ctx context.Context, connections, size, rate, n int) ([]time.Duration, error) {
	server := role.New(&Answerer{connections})
	if err := server.Start(ctx); err != nil {
		return nil, err
	}
	defer server.Kill()
	var streams []grpc.ClientStream
	for _, addr := range role.Addrs(server) {
		conn, err := rpc.Dial(addr)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		stream, err := conn.NewStream(ctx, &answering, "/Floor/Answer")
		if err != nil {
			return nil, err
		}
		streams = append(streams, stream)
	}
	message := wrapperspb.Bytes(make([]byte, size/connections))
	return paced(ctx, rate, n, func() error {
		for _, stream := range streams {
			if err := stream.SendMsg(message); err != nil {
				return err
			}
		}
		for _, stream := range streams {
			if _, err := rpc.Receive(stream); err != nil {
				return err
			}
		}
		return nil
	})
}
