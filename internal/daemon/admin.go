package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/health"
	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// admin is the gRPC service Admin.
type admin struct {
	pb.UnimplementedAdminServer
	daemon *Daemon
}

// statusTimeout keeps status quick while a remote log hangs.
const statusTimeout = 2 * time.Second

func (a *admin) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	targets, failure := a.daemon.player.Status() // first, so that no target seems past the log's end
	log, err := a.daemon.options.Log.Describe(ctx, 0)
	switch {
	case err != nil:
		failure = fmt.Errorf("cannot read the log: %w", err)
	case a.daemon.embedded != nil:
		failure = a.daemon.embedded.Info().Failure
	}
	response := &pb.StatusResponse{
		Log: &pb.LogStatus{Name: log.Name, First: log.Base.Index() + 1, Last: log.End.Index(), Error: message(failure)},
	}
	for _, t := range targets {
		target := &pb.TargetStatus{Name: t.Name, State: t.State, Error: message(t.Err), Selector: rpc.FromSelector(t.Selector)}
		if t.Checked {
			target.Index = &t.Index
		}
		response.Targets = append(response.Targets, target)
	}
	return response, nil
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return strings.ToValidUTF8(err.Error(), "\uFFFD")
}

func (a *admin) Wait(ctx context.Context, request *pb.WaitRequest) (*pb.WaitResponse, error) {
	index := request.GetIndex()
	if request.Index == nil {
		log, err := a.daemon.options.Log.Describe(ctx, 0)
		if err != nil {
			return nil, err
		}
		index = log.End.Index()
	}
	switch err := a.daemon.player.Wait(ctx, index, request.GetTargets()); {
	case errors.Is(err, player.ErrNoTarget):
		return nil, status.Error(codes.NotFound, err.Error())
	case errors.Is(err, health.ErrHalt):
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	case err != nil:
		return nil, status.FromContextError(err).Err()
	}
	return &pb.WaitResponse{Index: index}, nil
}

func (a *admin) SnapshotTarget(request *pb.SnapshotTargetRequest, call pb.Admin_SnapshotTargetServer) error {
	i, err := a.daemon.player.Target(request.GetTarget())
	if err != nil {
		return status.Error(codes.NotFound, err.Error())
	}
	conn, err := a.daemon.options.Targets[i].Store.Connect()
	if err == nil {
		defer conn.Close()
		err = conn.Snapshot(call.Context(), func(part *pb.SnapshotResponse) error {
			return call.Send(&pb.SnapshotTargetResponse{Part: part})
		})
	}
	if err != nil {
		// Not Unavailable, which would say that this daemon is away.
		return status.Errorf(codes.FailedPrecondition, "cannot read target %s: %v", request.GetTarget(), rpc.Plain(err))
	}
	return nil
}
