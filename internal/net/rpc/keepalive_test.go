package rpc

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/test/bufconn"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// A server that finds its client pinging too often closes the connection.
func TestConnectionThatIsIdleForHoursStaysOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		defer wg.Wait()
		defer cancel()
		listener := bufconn.Listen(1 << 16)
		wg.Go(func() { _ = Serve(ctx, NewServer(MaxRequest), listener) })
		var dials atomic.Int64
		conn := check.Must(Dial("memory:1", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			dials.Add(1)
			return listener.DialContext(ctx)
		})))
		defer conn.Close()

		watch := check.Must(grpc_health_v1.NewHealthClient(conn).Watch(ctx, &grpc_health_v1.HealthCheckRequest{}))
		check.Must(watch.Recv())
		var ended atomic.Bool
		wg.Go(func() { _, _ = watch.Recv(); ended.Store(true) })
		time.Sleep(6 * time.Hour)
		check.Equal(t, ended.Load(), false)
		check.Equal(t, dials.Load(), 1)
	})
}
