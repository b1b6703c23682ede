package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/ops/coverage"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Admin implements the gRPC service Admin, except for Status and Reload, which the daemon adds.
type Admin struct {
	pb.UnimplementedAdminServer
	*Controller
}

// Refused converts an error to a gRPC status. It never passes on a target's Unavailable, which the client would take to
// mean that this daemon is down.
func Refused(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, player.ErrNoTarget), errors.Is(err, errNoSource):
		return status.Error(codes.NotFound, words.Error(err))
	}
	return status.Error(codes.FailedPrecondition, words.Error(err))
}

func (a *Admin) Wait(ctx context.Context, request *pb.WaitRequest) (*pb.WaitResponse, error) {
	if request.Index != nil && len(request.GetSources()) > 0 {
		return nil, status.Error(codes.InvalidArgument, "a wait takes an index or sources, not both")
	}
	for _, name := range request.GetSources() {
		if err := a.waitForSource(ctx, name); ctx.Err() != nil {
			return nil, status.FromContextError(ctx.Err()).Err()
		} else if err != nil {
			return nil, Refused(err)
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
	names := request.GetTargets()
	if names == nil {
		names = a.fedTargets()
	}
	if request.GetSourcesOnly() || names != nil && len(names) == 0 {
		return &pb.WaitResponse{Index: index}, nil
	}
	if i := slices.IndexFunc(names, a.IsCutOver); i >= 0 {
		return nil, Refused(fmt.Errorf("target %s has been cut over, and takes nothing more", names[i]))
	}
	if err := a.checkFeeds(ctx, names...); err != nil {
		return nil, Refused(a.redirectToWriter(ctx, err))
	}
	err := a.player.Wait(ctx, index, names)
	if err == nil && request.GetHolds() {
		err = a.awaitHolds(ctx, index)
	}
	switch {
	case errors.Is(err, player.ErrNoTarget), problem.IsHalt(err):
		return nil, Refused(err)
	case err != nil:
		return nil, status.FromContextError(err).Err()
	}
	return &pb.WaitResponse{Index: index}, nil
}

func (a *Admin) SnapshotTarget(request *pb.SnapshotTargetRequest, call pb.Admin_SnapshotTargetServer) error {
	t, err := a.player.Target(request.GetTarget())
	if err != nil {
		return Refused(err)
	}
	conn, err := t.Store.Connect()
	if err == nil {
		defer conn.Close()
		err = a.sendSnapshot(call, t, conn)
	}
	code := codes.FailedPrecondition
	if status.Code(err) == codes.Unimplemented {
		code = codes.Unimplemented
	}
	if err != nil {
		return status.Errorf(code, "cannot read target %s: %v", t.Name, rpc.Plain(err))
	}
	return nil
}

func (a *Admin) sendSnapshot(call pb.Admin_SnapshotTargetServer, t player.Target, conn connector.Conn) error {
	log, err := a.log.Describe(call.Context(), 0)
	if err == nil {
		_, err = conn.Position(call.Context(), log.Name) // with which a shard tells its features
	}
	if err != nil {
		return err
	}
	abilities := connector.AbilitiesOf(conn)
	return conn.Snapshot(call.Context(), func(part *pb.SnapshotResponse) error {
		return call.Send(&pb.SnapshotTargetResponse{Part: part, Merges: abilities.Merges, Migrates: abilities.Migrates, Repairs: t.Repairs})
	})
}

func (a *Admin) Act(ctx context.Context, request *pb.ActRequest) (*pb.ActResponse, error) {
	if err := checkRequest(request); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	response, err := a.act(ctx, request)
	return response, Refused(a.redirectToWriter(ctx, err))
}

func (a *Admin) Audit(request *pb.AuditRequest, call pb.Admin_AuditServer) error {
	withEntries := !request.GetWithoutEntries() && secure.CallerOf(call.Context()).Rights&secure.Read != 0
	return Refused(a.operator.Each(request.GetName(), withEntries, func(record *pb.AuditRecord) error {
		return call.Send(&pb.AuditResponse{Record: record})
	}))
}

// FindUndelivered implements the call.
func (a *Admin) FindUndelivered(_ context.Context, request *pb.FindUndeliveredRequest) (*pb.FindUndeliveredResponse, error) {
	if len(request.GetTables()) > coverage.MaxTables {
		return nil, status.Errorf(codes.InvalidArgument, "a call may name at most %d tables", coverage.MaxTables)
	}
	return &pb.FindUndeliveredResponse{Undelivered: a.coverage.UndeliveredOf(request.GetTables()...)}, nil
}
