package shardcheck

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const killsUnderLoad = 3

var errSurvived = errors.New("a stream from before the restart still works, so the shard was not killed. " +
	"The command must kill it with SIGKILL, start it again on the same data, and then exit")

var errAway = errors.New("the shard did not answer after the restart command, which must start it on the same address")

// restart returns once the shard answers again.
func (c *checker) restart(ctx context.Context) error {
	if err := c.Restart(ctx); err != nil {
		return wrapError("the restart command, which must put the shard in the background and exit with 0, failed", err)
	}
	for {
		_, err := c.client.GetPosition(ctx, &pb.GetPositionRequest{LogName: c.log}, grpc.WaitForReady(true))
		if err == nil {
			return nil
		}
		if retry.Sleep(ctx, 50*time.Millisecond, nil) != nil {
			return errAway
		}
	}
}

func (c *checker) killAtRest(ctx context.Context, p *player) error {
	b := c.next(2)
	if err := c.deliver(ctx, p, b); err != nil {
		return err
	}
	if err := c.restart(ctx); err != nil {
		return err
	}
	if _, err := p.ask(ctx, b); err == nil {
		return errSurvived
	}
	return wrapError("after the restart", c.compare(ctx))
}

func (c *checker) killUnderLoad(ctx context.Context, _ *player) error {
	for range killsUnderLoad {
		if err := c.withPlayer(ctx, c.log, func(p *player) error { return c.killOnce(ctx, p) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) killOnce(ctx context.Context, p *player) error {
	if err := c.deliver(ctx, p, c.next(1)); err != nil {
		return err
	}
	restarted := make(chan error, 1)
	go func() { restarted <- c.restart(ctx) }()
	var b scratchlog.Batch
	var err error
	for over := false; err == nil && !over; {
		over = len(restarted) > 0
		b = c.next(1)
		err = c.deliver(ctx, p, b)
	}
	restartErr := <-restarted
	switch _, killed := errors.AsType[brokenStream](err); {
	case restartErr != nil:
		return restartErr
	case err == nil:
		return errSurvived
	case !killed:
		return err
	}
	// The span that was in flight may have been committed or not.
	pos, err := c.position(ctx, c.log)
	if err != nil {
		return err
	}
	if pos == b.To() {
		c.reached(b, pos)
	}
	return wrapError("after the restart", c.compare(ctx))
}
