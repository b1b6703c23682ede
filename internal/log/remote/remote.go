// Package remote is a log that another daemon keeps, reached over gRPC.
package remote

import (
	"context"
	"fmt"
	"io"
	"iter"

	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// Over returns the log that a daemon serves on the connection.
func Over(conn grpc.ClientConnInterface) txlog.Log { return log{pb.NewLogClient(conn)} }

type log struct{ client pb.LogClient }

func (r log) Describe(ctx context.Context, index uint64) (txlog.Description, error) {
	d, err := r.client.Describe(ctx, &pb.DescribeRequest{Index: index})
	return txlog.Description{
		Name:   d.GetName(),
		Base:   rpc.ToPosition(d.GetBase()),
		End:    rpc.ToPosition(d.GetEnd()),
		At:     rpc.ToPosition(d.GetAt()),
		Wanted: d.GetWantedIndex(),

		LooseBase: d.GetLooseBase(),
	}, rpc.Plain(err)
}

func (r log) Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error] {
	return rpc.ReadSpans(ctx, r.client, after, to, selectors, true)
}

func (r log) SetHolds(ctx context.Context, holds []txlog.Hold) error {
	var request pb.SetHoldsRequest
	for _, h := range holds {
		request.Holds = append(request.Holds, &pb.Hold{Name: h.Name, Position: rpc.FromPosition(h.At), Release: h.Release, OfTarget: !h.OfReader})
	}
	_, err := r.client.SetHolds(ctx, &request)
	return rpc.Plain(err)
}

// Dial returns the log at an address, for a daemon that only plays it.
func Dial(addr string, options ...grpc.DialOption) (backend.Backend, error) {
	conn, err := rpc.Dial(addr, options...)
	if err != nil {
		return nil, err
	}
	return played{Over(conn), conn, addr}, nil
}

type played struct {
	txlog.Log
	io.Closer
	addr string
}

func (p played) Addr() string                    { return p.addr }
func (played) Run(context.Context, backend.Host) {}
func (played) CurrentWriter() *writer.Writer     { return nil }
func (played) Role() string                      { return backend.Player }
func (played) Failure() error                    { return nil }

func (p played) AwaitWriter(context.Context) (*writer.Writer, error) {
	return nil, rpc.Conflict(fmt.Errorf("this daemon only plays the log at grpc://%s: producers must connect there", p.addr))
}

func (p played) NoWriter(_ context.Context, request error) error {
	return problem.Errorf("%w", request).Fix("Ask the daemon that keeps the log, with --addr %s", words.Arg(p.addr))
}
