package daemon

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/health"
	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// admin is the gRPC service Admin.
type admin struct {
	pb.UnimplementedAdminServer
	*Daemon
}

// refused never gives a target's Unavailable, which would say that this daemon is away.
func refused(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, player.ErrNoTarget), errors.Is(err, errNoSource):
		return status.Error(codes.NotFound, words.Error(err))
	}
	return status.Error(codes.FailedPrecondition, words.Error(err))
}

func (a *admin) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	return a.status(ctx), nil
}

func (a *admin) Wait(ctx context.Context, request *pb.WaitRequest) (*pb.WaitResponse, error) {
	if request.Index != nil && len(request.GetSources()) > 0 {
		return nil, status.Error(codes.InvalidArgument, "a wait takes an index or sources, not both")
	}
	for _, name := range request.GetSources() {
		if err := a.waitForSource(ctx, name); ctx.Err() != nil {
			return nil, status.FromContextError(ctx.Err()).Err()
		} else if err != nil {
			return nil, refused(err)
		}
	}
	index := request.GetIndex()
	if request.Index == nil {
		log, err := a.log.Describe(ctx, 0)
		if err != nil {
			return nil, err
		}
		index = log.End.Index()
	}
	if request.GetSourcesOnly() {
		return &pb.WaitResponse{Index: index}, nil
	}
	err := a.player.Wait(ctx, index, request.GetTargets())
	if err == nil && request.GetHolds() {
		err = a.awaitHolds(ctx, index)
	}
	switch {
	case errors.Is(err, player.ErrNoTarget), errors.Is(err, health.ErrHalt):
		return nil, refused(err)
	case err != nil:
		return nil, status.FromContextError(err).Err()
	}
	return &pb.WaitResponse{Index: index}, nil
}

func (a *admin) SnapshotTarget(request *pb.SnapshotTargetRequest, call pb.Admin_SnapshotTargetServer) error {
	t, err := a.player.Target(request.GetTarget())
	if err != nil {
		return refused(err)
	}
	conn, err := t.Store.Connect()
	if err == nil {
		defer conn.Close()
		err = conn.Snapshot(call.Context(), func(part *pb.SnapshotResponse) error {
			return call.Send(&pb.SnapshotTargetResponse{Part: part})
		})
	}
	if err != nil {
		return status.Errorf(codes.FailedPrecondition, "cannot read target %s: %v", t.Name, rpc.Plain(err))
	}
	return nil
}

func (a *admin) Act(ctx context.Context, request *pb.ActRequest) (*pb.ActResponse, error) {
	if err := checkRequest(request); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	response, err := a.act(ctx, request)
	return response, refused(a.nameWriter(ctx, err))
}

func (a *admin) Audit(request *pb.AuditRequest, call pb.Admin_AuditServer) error {
	withEntries := !request.GetWithoutEntries() && secure.CallerOf(call.Context()).Rights&secure.Read != 0
	return refused(a.state.Each(request.GetName(), withEntries, func(record *pb.AuditRecord) error {
		return call.Send(&pb.AuditResponse{Record: record})
	}))
}

func (a *admin) Reload(ctx context.Context, _ *pb.ReloadRequest) (*pb.ReloadResponse, error) {
	changes, err := a.reload(ctx)
	return changes, refused(err)
}
