package writer

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/wal"
)

// ToStatus gives an error the code that docs/protocol.md promises. Only Unavailable invites
// another try.
func ToStatus(err error) error {
	_, hasCode := status.FromError(err)
	switch {
	case hasCode:
		return err
	case errors.Is(err, wal.ErrFull):
		return rpc.Exhausted(err)
	case errors.Is(err, wal.ErrNotOnLog):
		return rpc.Coded(codes.OutOfRange, err)
	case errors.Is(err, wal.ErrClosed):
		return rpc.Unavailable(err)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	}
	return rpc.Coded(codes.Internal, err)
}
