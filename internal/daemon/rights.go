package daemon

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/ingest/otlp"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/log/server"
	"github.com/logplayer/logplayer/internal/net/secure"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// mayLook is enough to see the status, which holds names and errors but no entries.
const mayLook = secure.Read | secure.Admin

// What is not listed needs admin.
var needs = secure.Needs{
	pb.Log_Append_FullMethodName:              secure.Append,
	pb.Log_Read_FullMethodName:                secure.Read,
	pb.Log_GetProducer_FullMethodName:         secure.Read,
	pb.Log_BindMessage_FullMethodName:         secure.Append,
	pb.Log_GetLoad_FullMethodName:             secure.All,
	pb.Log_GetTables_FullMethodName:           secure.All,
	pb.Log_Describe_FullMethodName:            secure.All,
	pb.Log_SetHolds_FullMethodName:            secure.Read | secure.Admin,
	pb.Rows_GetColumns_FullMethodName:         secure.Read,
	pb.Rows_ReadRows_FullMethodName:           secure.Read,
	pb.Admin_FindUndelivered_FullMethodName:   secure.All,
	pb.Admin_Wait_FullMethodName:              secure.All,
	pb.Admin_Status_FullMethodName:            mayLook,
	pb.Admin_Audit_FullMethodName:             mayLook,
	pb.Admin_SnapshotTarget_FullMethodName:    secure.Read,
	pb.Admin_CompareWithSource_FullMethodName: secure.Read,
}

func init() {
	for _, method := range otlp.Methods() {
		needs[method] = secure.Append
	}
}

// guardedLog keeps a mere reader from letting go of what this daemon's own targets still need.
type guardedLog struct {
	*server.Server
	daemon *Daemon
}

func (l guardedLog) SetHolds(ctx context.Context, request *pb.SetHoldsRequest) (*pb.SetHoldsResponse, error) {
	caller, setup := secure.CallerOf(ctx), l.daemon.control.Setup()
	for _, h := range request.GetHolds() {
		switch _, ours := setup.Target(h.GetName()); {
		case ours && caller.Rights&secure.Admin == 0:
			return nil, status.Errorf(codes.PermissionDenied, "the hold %q is that of a target of the daemon, "+
				"so changing it needs the right admin, which the token %q lacks", h.GetName(), caller.Name)
		case ours && !h.GetOfTarget():
			return nil, status.Errorf(codes.InvalidArgument, "the hold %q is that of a target of the daemon. Give the reader another name", h.GetName())
		}
	}
	for _, h := range request.GetHolds() {
		if log, ok := l.daemon.log.(backend.Keeper); ok && h.GetRelease() {
			if index, held := log.Holds()[h.GetName()]; held {
				l.daemon.logger.Info("a client lets go of a hold", "hold", h.GetName(), "index", index, "caller", caller.Name)
			}
		}
	}
	return l.Server.SetHolds(ctx, request)
}
