package daemon

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/secure"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func (a *admin) Drain(ctx context.Context, request *pb.DrainRequest) (*pb.DrainResponse, error) {
	if a.embedded == nil {
		return new(pb.DrainResponse), nil
	}
	if a.drained.Store(false); request.GetCancel() {
		a.embedded.Undrain()
		a.logger.Info("the drain is called off", "caller", secure.CallerOf(ctx).Name)
		return &pb.DrainResponse{Index: new(a.embedded.Info().End.Index())}, nil
	}
	a.logger.Info("draining", "caller", secure.CallerOf(ctx).Name)
	end, err := a.drain(ctx)
	if err != nil {
		a.logger.Warn("the drain has not finished", "error", err)
		if ctx.Err() != nil {
			return nil, status.FromContextError(ctx.Err()).Err()
		}
		return nil, refused(err)
	}
	a.drained.Store(true)
	a.logger.Info("drained", "index", end)
	return &pb.DrainResponse{Index: &end}, nil
}

func (d *Daemon) drain(ctx context.Context) (end uint64, err error) {
	if end, err = d.embedded.Drain(ctx); err != nil {
		return 0, err
	}
	if err := d.player.Wait(ctx, end, nil); err != nil {
		return 0, fmt.Errorf("the log is not delivered: %w", err)
	}
	if !d.embedded.Draining() {
		return 0, errors.New("the drain was called off")
	}
	return end, nil
}

// drainState is what status shows.
func (d *Daemon) drainState() string {
	switch {
	case d.embedded == nil || !d.embedded.Draining():
		return ""
	case d.drained.Load():
		return "drained"
	}
	return "draining"
}
