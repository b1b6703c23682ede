package seed

import (
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/connector"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// OtherLogs returns the logs other than the given one that have a position in a store. It returns none if the store
// cannot list them.
func OtherLogs(ctx context.Context, conn connector.Conn, log string) (logs []string, err error) {
	if store, ok := connector.Ability[connector.LogLister](conn); ok {
		logs, err = store.Logs(ctx)
	} else {
		logs, err = logsOfSnapshot(ctx, conn)
	}
	return slices.DeleteFunc(logs, func(name string) bool { return name == log }), err
}

// logsOfSnapshot reads only the first response, which has the positions.
func logsOfSnapshot(ctx context.Context, conn connector.Conn) (logs []string, err error) {
	begun := false
	err = conn.Snapshot(ctx, func(first *pb.SnapshotResponse) error {
		logs, begun = slices.Sorted(maps.Keys(first.GetPositions())), true
		return errors.New("the rest is not needed")
	})
	if begun || status.Code(err) == codes.Unimplemented || status.Code(err) == codes.PermissionDenied {
		return logs, nil
	}
	return nil, err
}
