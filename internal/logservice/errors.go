package logservice

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/segment"
	"github.com/logplayer/logplayer/wal"
)

func coded(code codes.Code, err error) error { return rpc.Plain(status.Error(code, err.Error())) }

func invalid(err error) error     { return coded(codes.InvalidArgument, err) }
func exhausted(err error) error   { return coded(codes.ResourceExhausted, err) }
func conflict(err error) error    { return coded(codes.FailedPrecondition, err) }
func unavailable(err error) error { return coded(codes.Unavailable, err) }

// withRemedy tells what to do about damage.
func withRemedy(err error, dir string) error {
	if _, damaged := errors.AsType[*segment.Damage](err); !damaged {
		return err
	}
	return coded(codes.DataLoss, fmt.Errorf("%w. Restore the log from a backup, or with the daemon stopped, "+
		"see what a repair would lose: logplayer log repair %s", err, dir))
}

// toStatus gives an error the code that docs/protocol.md promises. Only Unavailable invites
// another try.
func toStatus(err error) error {
	_, hasCode := status.FromError(err)
	switch {
	case hasCode:
		return err
	case errors.Is(err, wal.ErrFull):
		return exhausted(err)
	case errors.Is(err, wal.ErrNotOnLog):
		return coded(codes.OutOfRange, err)
	case errors.Is(err, wal.ErrClosed):
		return unavailable(err)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	}
	return coded(codes.Internal, err)
}
