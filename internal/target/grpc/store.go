package grpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/shardserver"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// Store returns the shard at an address. Each connection is a gRPC channel of its own, so
// gRPC's backoff never adds to the player's, and a half-open socket is never used again.
func Store(addr string, options ...grpc.DialOption) connector.Store { return &remote{addr, options} }

type remote struct {
	addr    string
	options []grpc.DialOption
}

func (r *remote) Connect() (connector.Conn, error) {
	conn, err := rpc.Dial(r.addr, r.options...)
	if err != nil {
		return nil, err
	}
	return remoteConn{conn, pb.NewShardClient(conn), new(atomic.Pointer[span.Abilities])}, nil
}

func (*remote) Close() error { return nil }

type remoteConn struct {
	io.Closer
	client    pb.ShardClient
	abilities *atomic.Pointer[span.Abilities] // as of the latest position that was read
}

func (c remoteConn) Abilities() span.Abilities {
	return *cmp.Or(c.abilities.Load(), new(span.Abilities))
}

func abilitiesOf(response *pb.GetPositionResponse) span.Abilities {
	return span.Abilities{
		Merges:   slices.Contains(response.GetFeatures(), pb.Feature_FEATURE_MERGE),
		Migrates: slices.Contains(response.GetFeatures(), pb.Feature_FEATURE_MIGRATE),
	}
}

func (c remoteConn) Position(ctx context.Context, log string) (span.Position, error) {
	response, err := c.client.GetPosition(ctx, &pb.GetPositionRequest{LogName: log})
	if err == nil {
		c.abilities.Store(new(abilitiesOf(response)))
	}
	return rpc.ToPosition(response.GetPosition()), rpc.Plain(err)
}

func (c remoteConn) Deliver(ctx context.Context, log string) (connector.Stream, error) {
	call, err := c.client.Deliver(ctx)
	if err != nil {
		return nil, rpc.Plain(err)
	}
	stream := remoteStream{call, log}
	return stream, stream.Send(ctx, 0, span.Span{})
}

func (c remoteConn) Snapshot(ctx context.Context, send func(*pb.SnapshotResponse) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call, err := c.client.Snapshot(ctx, &pb.SnapshotRequest{})
	if err != nil {
		return rpc.Plain(err)
	}
	return rpc.Each(call, send)
}

func (c remoteConn) Move(ctx context.Context, log string, move span.Span) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call, err := c.client.Deliver(ctx)
	if err != nil {
		return rpc.Plain(err)
	}
	for _, d := range []rpc.Delivery{{Log: log}, {Number: 1, Log: log, Span: move, Move: true}} {
		_ = rpc.SendDelivery(call, d) // a failed send ends the stream, and Recv tells why
	}
	for {
		switch response, err := call.Recv(); {
		case err != nil:
			return rpc.Plain(err)
		case response.GetNumber() == 0: // it asks for a marker
		case response.GetMoveRefused() || rpc.ToPosition(response.GetPosition()) != move.To():
			return connector.ErrMoved
		default:
			return nil
		}
	}
}

func (c remoteConn) Empty(ctx context.Context, log string, move span.Span) error {
	response, err := c.client.Empty(ctx, &pb.EmptyRequest{LogName: log, From: rpc.FromPosition(move.From()), To: rpc.FromPosition(move.To())})
	if response.GetRefused() {
		return connector.ErrMoved
	}
	return rpc.Plain(err)
}

func (c remoteConn) CanEmpty(ctx context.Context, log string) (bool, error) {
	response, err := c.client.GetPosition(ctx, &pb.GetPositionRequest{LogName: log})
	return slices.Contains(response.GetFeatures(), pb.Feature_FEATURE_EMPTY), rpc.Plain(err)
}

type remoteStream struct {
	call pb.Shard_DeliverClient
	log  string
}

func (s remoteStream) Send(_ context.Context, number uint64, sp span.Span) error {
	err := rpc.SendDelivery(s.call, rpc.Delivery{Number: number, Log: s.log, Span: sp})
	if errors.Is(err, io.EOF) {
		return nil // the stream has ended, and Receive will tell why
	}
	return rpc.Plain(err)
}

func (s remoteStream) Receive(context.Context) (connector.Answer, error) {
	response, err := s.call.Recv()
	if errors.Is(err, io.EOF) {
		return connector.Answer{}, errors.New("the shard ended the stream")
	} else if err != nil {
		return connector.Answer{}, rpc.Plain(err)
	}
	answer := connector.Answer{Number: response.GetNumber(), Position: rpc.ToPosition(response.GetPosition()), WantsMarker: response.GetWantsMarker()}
	if r := response.GetRejection(); r != nil {
		answer.Rejection = &connector.Rejection{Index: r.GetIndex(), Reason: r.GetReason(), Remedy: r.GetRemedy()}
	}
	return answer, nil
}

func (remoteStream) Close() {}

func (c remoteConn) BackUp(ctx context.Context, send func([]byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call, err := c.client.BackUp(ctx, &pb.BackUpRequest{})
	if err != nil {
		return rpc.Plain(err)
	}
	err = rpc.Each(call, func(r *pb.BackUpResponse) error { return send(r.GetData()) })
	if status.Code(err) != codes.Unimplemented {
		return err
	}
	// Shards in other languages say this in their own words, and so does a server that is no shard.
	if _, err := c.Position(ctx, "any"); err != nil {
		return err
	}
	return shardserver.ErrNoBackup
}
