package daemon

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"golang.org/x/sync/errgroup"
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
	group, early := errgroup.WithContext(ctx)
	group.Go(func() (err error) { end, err = d.embedded.Drain(early); return err })
	group.Go(func() error { return d.awaitDelivery(early, d.embedded.Info().End.Index()) }) // streams would wait for a halted target for ever
	if err := group.Wait(); err != nil {
		return 0, err
	}
	if err := d.awaitDelivery(ctx, end); err != nil {
		return 0, err
	}
	if !d.embedded.Draining() {
		return 0, errors.New("the drain was called off")
	}
	return end, d.checkAllTaken(ctx, end)
}

// checkAllTaken fails if some of the log has gone to nobody. What another's hold has passed counts as taken.
func (d *Daemon) checkAllTaken(ctx context.Context, end uint64) error {
	s := d.setup.Load()
	for name := range d.embedded.Holds() {
		if _, ours := s.named[name]; !ours {
			return nil
		}
	}
	if err := d.searchLog(ctx, math.MaxUint64, math.MaxInt); err != nil {
		return fmt.Errorf("cannot tell whether targets take all of the log: %w", err)
	}
	parts := d.undelivered()
	if len(s.Targets) == 0 {
		parts = []string{"any of it"}
	}
	if end > 0 && len(parts) > 0 {
		return fmt.Errorf("the log is not delivered: no target takes %s. Add one, and run: logplayer reload", strings.Join(parts, ", or "))
	}
	return nil
}

func (d *Daemon) awaitDelivery(ctx context.Context, index uint64) error {
	if err := d.player.Wait(ctx, index, nil); err != nil {
		return fmt.Errorf("the log is not delivered: %w", err)
	}
	return d.awaitHolds(ctx, index)
}

// awaitHolds waits for those that are not of this daemon's targets, which the player knows better.
func (d *Daemon) awaitHolds(ctx context.Context, index uint64) error {
	if d.embedded == nil {
		return nil
	}
	return d.embedded.AwaitHolds(ctx, index, func(name string) bool {
		_, ours := d.setup.Load().named[name]
		return !ours
	})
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
