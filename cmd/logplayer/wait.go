package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/retry"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

type waiter struct {
	daemon  *address
	index   uint64
	targets []string
	timeout time.Duration
}

func waitCommand() *cobra.Command {
	var w waiter
	cmd := &cobra.Command{
		Use:     "wait",
		Short:   "Wait until targets have committed an index",
		Long:    "Wait until targets have committed an index. It fails if one of them is halted before it.",
		Example: "  logplayer wait --timeout 30s\n  logplayer wait --target kv-0 --index 42",
		Args:    cobra.NoArgs,
	}
	w.daemon = daemonFlag(cmd)
	cmd.Flags().Uint64Var(&w.index, "index", 0, "the `INDEX` to wait for (default: the log's present end)")
	cmd.Flags().StringArrayVar(&w.targets, "target", nil, "the `NAME` of a target to wait for; may be repeated (default: all)")
	timeoutFlag(cmd, &w.timeout, 0)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return w.daemon.withConn(func(conn *grpc.ClientConn) error {
			status, err := getStatus(cmd.Context(), conn, w.daemon)
			switch log := status.GetLog(); {
			case err != nil:
				return err
			case cmd.Flag("index").Changed:
			case log.GetName() == "":
				return errors.New(log.GetError())
			default:
				w.index = log.GetLast()
			}
			return w.wait(cmd.Context(), conn)
		})
	}
	return cmd
}

func timeoutFlag(cmd *cobra.Command, timeout *time.Duration, byDefault time.Duration) {
	cmd.Flags().DurationVar(timeout, "timeout", byDefault, "how long to wait, such as 30s; 0 is for ever")
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

func (w *waiter) wait(ctx context.Context, conn *grpc.ClientConn) error {
	limited, cancel := withTimeout(ctx, w.timeout)
	var shown sync.WaitGroup
	shown.Go(func() { w.showProgress(limited, conn) })
	err := w.daemon.withClient(func(c *client.Client) error { return c.Wait(limited, w.index, w.targets...) })
	cancel()
	shown.Wait()
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	status, err := getStatus(ctx, conn, w.daemon)
	if err != nil {
		return fmt.Errorf("timed out after %v: %w", w.timeout, err)
	}
	return fmt.Errorf("timed out after %v waiting for index %d: %s", w.timeout, w.index, w.explain(status))
}

func (w *waiter) awaited(status *pb.StatusResponse) []*pb.TargetStatus {
	return slices.DeleteFunc(status.GetTargets(), func(t *pb.TargetStatus) bool {
		return len(w.targets) > 0 && !slices.Contains(w.targets, t.GetName())
	})
}

func (w *waiter) explain(status *pb.StatusResponse) string {
	if log := status.GetLog(); log.GetName() != "" && log.GetLast() < w.index {
		return fmt.Sprintf("the log ends at %d", log.GetLast())
	}
	var behind []string
	for _, t := range w.awaited(status) {
		text := fmt.Sprintf("target %s is %s at index %d", t.GetName(), t.GetState(), t.GetIndex())
		if t.GetError() != "" {
			behind = append(behind, text+" ("+t.GetError()+")")
		} else if t.GetIndex() < w.index {
			behind = append(behind, text)
		}
	}
	if len(behind) == 0 {
		return "the targets have their data, but one has not committed the index yet"
	}
	return strings.Join(behind[:min(len(behind), 5)], "; ")
}

func (w *waiter) showProgress(ctx context.Context, conn *grpc.ClientConn) {
	bar := newProgress("waiting")
	defer bar.clear()
	for bar.enabled && retry.Sleep(ctx, 200*time.Millisecond, nil) == nil {
		if status, err := getStatus(ctx, conn, w.daemon); err == nil {
			reached := min(w.index, status.GetLog().GetLast())
			for _, t := range w.awaited(status) {
				reached = min(reached, t.GetIndex())
			}
			bar.set(reached, w.index)
		}
	}
}
