package target

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/shardserver"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func (c localConn) BackUp(_ context.Context, send func([]byte) error) error {
	return shardserver.BackUp(c.Store, send)
}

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
