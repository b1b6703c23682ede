package shardserver

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A backupSender is the reference shard's store. The SDK has no such interface, since restore
// knows the files of no other.
type backupSender interface {
	SendBackup(send func([]byte) error) error
}

// ErrNoBackup is the answer of every other store.
var ErrNoBackup = problem.Errorf("only the reference shard offers a backup").
	Fix("Back this store up with its own tools, its positions included")

func (s *server) BackUp(_ *pb.BackUpRequest, call pb.Shard_BackUpServer) error {
	return BackUp(s.store, func(piece []byte) error { return call.Send(&pb.BackUpResponse{Data: piece}) })
}

// BackUp sends a store's backup file in pieces.
func BackUp(store apply.Store, send func([]byte) error) error {
	source, ok := store.(backupSender)
	if !ok {
		return status.Error(codes.Unimplemented, ErrNoBackup.Error())
	}
	if err := source.SendBackup(send); err != nil {
		return status.Error(codes.Internal, clip(err.Error()))
	}
	return nil
}
