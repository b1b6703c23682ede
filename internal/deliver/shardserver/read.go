package shardserver

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// snapshotter is shard.Snapshotter.
type snapshotter interface {
	Snapshot(ctx context.Context, begin func(map[string]span.Position) error, record func(table string, key, value []byte) error) error
}

// getter is shard.Getter.
type getter interface {
	Get(ctx context.Context, table string, key []byte) (value []byte, found bool, err error)
}

// partBytes is the size at which a part of a snapshot is sent.
const partBytes = 256 << 10

func (s *server) Snapshot(_ *pb.SnapshotRequest, call pb.Shard_SnapshotServer) error {
	return Snapshot(call.Context(), s.store, call.Send)
}

// Snapshot sends a store's snapshot in parts.
func Snapshot(ctx context.Context, store apply.Store, send func(*pb.SnapshotResponse) error) error {
	source, ok := store.(snapshotter)
	if !ok {
		return status.Error(codes.Unimplemented, "this shard offers no snapshot")
	}
	part, size := &pb.SnapshotResponse{}, 0
	err := source.Snapshot(ctx, func(positions map[string]span.Position) error {
		first := &pb.SnapshotResponse{Positions: map[string]*pb.Position{}}
		for log, pos := range positions {
			first.Positions[log] = rpc.FromPosition(pos)
		}
		return send(first)
	}, func(table string, key, value []byte) error {
		part.Records = append(part.Records, &pb.Record{Table: table, Key: bytes.Clone(key), Value: bytes.Clone(value)})
		size += len(table) + len(key) + len(value) + 16
		if size < partBytes {
			return nil
		}
		full := part
		part, size = &pb.SnapshotResponse{}, 0
		return send(full)
	})
	if err != nil {
		return failed(err)
	}
	return send(part)
}

func (s *server) Get(ctx context.Context, request *pb.GetRequest) (*pb.GetResponse, error) {
	source, ok := s.store.(getter)
	if !ok {
		return nil, status.Error(codes.Unimplemented, "this shard cannot get a key")
	}
	if err := s.await(ctx, request.GetLogName(), request.GetMinIndex()); err != nil {
		return nil, err
	}
	value, found, err := source.Get(ctx, request.GetTable(), request.GetKey())
	switch {
	case err != nil:
		return nil, failed(err)
	case !found:
		return &pb.GetResponse{}, nil
	}
	return &pb.GetResponse{Value: append([]byte{}, value...)}, nil
}

func (s *server) await(ctx context.Context, named string, index uint64) error {
	for index > 0 {
		log := named
		if logs := s.applier.Logs(); named == "" && len(logs) > 1 {
			return invalid(fmt.Errorf("the logs %q all feed this shard: say whose index is meant", logs))
		} else if named == "" && len(logs) == 1 {
			log = logs[0]
		}
		log = cmp.Or(log, txlog.DefaultName)
		pos, err := s.store.Position(ctx, log)
		switch {
		case ctx.Err() != nil:
			return status.FromContextError(ctx.Err()).Err()
		case err != nil:
			return failed(err)
		case pos.Index() >= index:
			return nil
		}
		s.applier.Prompt(ctx, log)
	}
	return nil
}
