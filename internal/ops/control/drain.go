package control

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/secure"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func (a *Admin) Drain(ctx context.Context, request *pb.DrainRequest) (*pb.DrainResponse, error) {
	if a.keeper == nil {
		return new(pb.DrainResponse), nil
	}
	a.drained.Store(false)
	if request.GetCancel() {
		a.keeper.Undrain()
		a.logger.Info("the drain is called off", "caller", secure.CallerOf(ctx).Name)
		return &pb.DrainResponse{Index: new(a.keeper.Info().End.Index())}, nil
	}
	a.logger.Info("draining", "caller", secure.CallerOf(ctx).Name)
	end, err := a.drain(ctx)
	if err != nil {
		a.logger.Warn("the drain has not finished", "error", err)
		if ctx.Err() != nil {
			return nil, status.FromContextError(ctx.Err()).Err()
		}
		return nil, Refused(err)
	}
	a.drained.Store(true)
	a.logger.Info("drained", "index", end)
	return &pb.DrainResponse{Index: &end}, nil
}

func (ctl *Controller) drain(ctx context.Context) (end uint64, err error) {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		end, err = ctl.keeper.Drain(groupCtx)
		return err
	})
	// Waiting for delivery meanwhile ends the drain if a target halts. Open streams would wait for it for ever.
	group.Go(func() error { return ctl.awaitDelivery(groupCtx, ctl.keeper.Info().End.Index()) })
	if err := group.Wait(); err != nil {
		return 0, err
	}
	if err := ctl.awaitDelivery(ctx, end); err != nil {
		return 0, err
	}
	if !ctl.keeper.Draining() {
		return 0, errors.New("the drain was called off")
	}
	return end, ctl.checkAllTaken(ctx, end)
}

// checkAllTaken fails if a part of the log has gone to no target. If a reader or another daemon has a hold, that is
// assumed to take the rest.
func (ctl *Controller) checkAllTaken(ctx context.Context, end uint64) error {
	s := ctl.Setup()
	for name := range ctl.keeper.Holds() {
		if _, ours := s.targets[name]; !ours {
			return nil
		}
	}
	if err := ctl.coverage.SearchAll(ctx); err != nil {
		return fmt.Errorf("cannot tell whether targets take all of the log: %w", err)
	}
	parts := ctl.coverage.Undelivered()
	if len(s.Targets) == 0 {
		parts = []string{"any of it"}
	}
	if end > 0 && len(parts) > 0 {
		return problem.Errorf("the log is not delivered: no target takes %s", strings.Join(parts, ", or ")).
			Fix("Add one, and run: logplayer reload")
	}
	return nil
}

func (ctl *Controller) awaitDelivery(ctx context.Context, index uint64) error {
	if err := ctl.player.Wait(ctx, index, nil); err != nil {
		return fmt.Errorf("the log is not delivered: %w", err)
	}
	return ctl.awaitHolds(ctx, index)
}

// awaitHolds waits until the holds of readers and other daemons reach an index. This daemon's own targets are left to
// the player, which has newer positions.
func (ctl *Controller) awaitHolds(ctx context.Context, index uint64) error {
	if ctl.keeper == nil {
		return nil
	}
	return ctl.keeper.AwaitHolds(ctx, index, func(name string) bool {
		_, ours := ctl.Setup().targets[name]
		return !ours
	})
}

// DrainState returns "draining", "drained" or "", for status.
func (ctl *Controller) DrainState() string {
	switch {
	case ctl.keeper == nil || !ctl.keeper.Draining():
		return ""
	case ctl.drained.Load():
		return "drained"
	}
	return "draining"
}
