package daemon_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

func usage(t *testing.T, admin pb.AdminClient) *pb.DaemonStatus {
	return check.Must(admin.Status(t.Context(), &pb.StatusRequest{})).GetDaemon()
}

func TestProducerPastALimitIsToldWhichAndTheOperatorStillGetsIn(t *testing.T) {
	for _, limit := range []string{"connections", "streams"} {
		t.Run(limit, func(t *testing.T) {
			d := daemontest.Start(t, "limits: {"+limit+": 2}")
			first := connect(t, d)
			p := check.Must(first.Producer(t.Context(), client.ProducerOptions{}))
			defer check.Must(connect(t, d).Producer(t.Context(), client.ProducerOptions{})).Close(t.Context())

			_, err := connect(t, d).Producer(t.Context(), client.ProducerOptions{})
			check.Error(t, err, "its limit of 2 "+limit, "limits."+limit)
			s := usage(t, adminOf(t, d))
			check.Equal(t, s.GetConnections().GetReached()+s.GetStreams().GetReached(), 1)

			check.OK(t, p.Close(t.Context()))
			check.OK(t, first.Close())
			later := connect(t, d)
			check.Eventually(t, time.Minute, "room for another", func() bool {
				p, err = later.Producer(t.Context(), client.ProducerOptions{})
				return err == nil
			})
			check.OK(t, p.Close(t.Context()))
		})
	}
}

func TestIdleConnectionsDoNotKeepTheOperatorOut(t *testing.T) {
	d := daemontest.Start(t, "limits: {connections: 1}")
	for range 70 {
		conn := check.Must(rpc.Dial(d.Config.Listen))
		defer conn.Close()
		_, _ = grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}) // the last few are turned away
	}
	admin := adminOf(t, d)
	check.Eventually(t, time.Minute, "a status", func() bool { _, err := admin.Status(t.Context(), &pb.StatusRequest{}); return err == nil })
}

// A held log stops the appends, so that the flood has nowhere to go.
func TestFloodWaitsOutsideTheDaemonAndLosesNothing(t *testing.T) {
	const producers, each = 24, 2
	d := daemontest.Start(t, "log: {max_bytes: 16MiB}\nlimits: {buffered_bytes: 17MiB}\ntargets: [{name: kv, url: bolt://kv, tables: [other]}]")
	admin, c := adminOf(t, d), connect(t, d)
	check.OK(t, act(t, d, pb.Action_ACTION_PAUSE, 0))
	large := span.Put("t", nil, bytes.Repeat([]byte("x"), 2<<20))
	flood, ctx := errgroup.WithContext(t.Context())
	for range producers {
		flood.Go(func() error { return appendTimes(ctx, c, each, large) })
	}
	check.Eventually(t, time.Minute, "requests to wait for room", func() bool {
		bytes := usage(t, admin).GetBufferedBytes()
		check.Equal(t, bytes.GetUsed() <= 17<<20, true)
		return bytes.GetReached() > 0 && bytes.GetUsed() > 16<<20
	})
	check.OK(t, act(t, d, pb.Action_ACTION_FORGET, 0))
	check.OK(t, flood.Wait())
	check.Equal(t, check.Must(admin.Status(t.Context(), &pb.StatusRequest{})).GetLog().GetLast(), producers*each)
	check.Eventually(t, time.Minute, "all room to be given back", func() bool { return usage(t, admin).GetBufferedBytes().GetUsed() == 0 })
}

func appendTimes(ctx context.Context, c *client.Client, n int, m span.Mutation) error {
	p, err := c.Producer(ctx, client.ProducerOptions{})
	if err != nil {
		return err
	}
	for range n {
		_, _ = p.Append(ctx, m) // Close returns a failure too
	}
	return p.Close(ctx)
}
