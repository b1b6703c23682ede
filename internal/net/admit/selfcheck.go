package admit

import (
	"context"
	"errors"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// CheckTransport fails if this build's gRPC lacks the methods that a gate calls. It makes one call to a
// server in memory, since only a call has a stream to look at.
func CheckTransport(ctx context.Context) error { return checkTransport[transport](ctx) }

func checkTransport[Needed any](ctx context.Context) error {
	found := make(chan any, 1)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		found <- grpc.ServerTransportStreamFromContext(stream.Context())
		return nil
	}))
	listener := bufconn.Listen(16 << 10)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it ends with Stop
	defer serving.Wait()
	defer server.Stop()
	conn, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	if err != nil {
		return err
	}
	defer conn.Close()
	call, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, "/logplayer.check/Transport")
	if err == nil {
		err = call.RecvMsg(nil) // which returns once the handler has
	}
	select {
	case stream := <-found:
		if _, ok := stream.(Needed); ok {
			return nil
		}
		return problem.Errorf("this build has gRPC %s, whose streams lack the methods with which the daemon bounds its memory", grpc.Version).
			Fix("Build it with the version that its go.mod names")
	default:
		return errors.Join(errors.New("cannot check this build's gRPC"), err)
	}
}
