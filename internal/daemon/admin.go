package daemon

import (
	"context"
	"math"
	"time"

	"github.com/logplayer/logplayer/internal/base/version"
	"github.com/logplayer/logplayer/internal/ops/control"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// admin completes the gRPC service Admin with the calls that concern the whole daemon.
type admin struct {
	*control.Admin
	daemon *Daemon
}

func (a admin) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	return a.daemon.monitor.Status(ctx), nil
}

func (a admin) Reload(ctx context.Context, _ *pb.ReloadRequest) (*pb.ReloadResponse, error) {
	changes, err := a.daemon.reload(ctx)
	return changes, control.Refused(err)
}

// SourceStatus returns that of the sources which this daemon runs. Unlike the whole status, it asks no server.
func (d *Daemon) SourceStatus() (sources []*pb.SourceStatus) {
	for _, r := range d.control.Setup().Runners {
		sources = append(sources, r.Status())
	}
	return sources
}

// lastSecond is as far as Unix nanoseconds reach. A certificate that never ends says the year 9999.
const lastSecond = math.MaxInt64 / int64(time.Second)

func (d *Daemon) ownStatus() *pb.DaemonStatus {
	s := &pb.DaemonStatus{
		Version: version.String(), StartedUnixNano: d.started.UnixNano(), DeniedCalls: d.guard.Denied(), Drain: d.control.DrainState(),
		Connections: d.gate.Connections.Usage(), Streams: d.gate.Streams.Usage(), BufferedBytes: d.gate.Bytes.Usage(),
	}
	if refusal := d.refusal.Load(); refusal != nil {
		s.ReloadError = *refusal
	}
	if d.certificates != nil {
		s.CertificateExpiryUnixNano = time.Unix(min(d.certificates.Expiry().Unix(), lastSecond), 0).UnixNano()
	}
	return s
}
