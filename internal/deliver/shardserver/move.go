package shardserver

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

func (s *server) move(call pb.Shard_DeliverServer, d rpc.Delivery) error {
	pos, err := d.Span.To(), s.applier.Move(call.Context(), d.Log, d.Span)
	refused := errors.Is(err, connector.ErrMoved)
	if refused {
		pos, err = s.store.Position(call.Context(), d.Log)
	}
	if err != nil {
		return failed(err)
	}
	return call.Send(&pb.DeliverResponse{Number: d.Number, Position: rpc.FromPosition(pos), MoveRefused: refused})
}

func (s *server) Empty(ctx context.Context, request *pb.EmptyRequest) (*pb.EmptyResponse, error) {
	if err := limit.CheckName("log", request.GetLogName()); err != nil {
		return nil, invalid(err)
	}
	if _, ok := s.store.(apply.Emptier); !ok {
		return nil, status.Error(codes.Unimplemented, "this shard cannot be emptied")
	}
	err := s.applier.Empty(ctx, request.GetLogName(), span.Move(rpc.ToPosition(request.GetFrom()), rpc.ToPosition(request.GetTo())))
	if err != nil && !errors.Is(err, connector.ErrMoved) {
		return nil, failed(err)
	}
	return &pb.EmptyResponse{Refused: err != nil}, nil
}
