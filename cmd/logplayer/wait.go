package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/deliver/player"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

type waiter struct {
	daemon           *address
	index            uint64
	toEnd            bool // the index is still to be taken from the log
	targets, sources []string
	timeout          time.Duration
}

func waitCommand() *cobra.Command {
	var w waiter
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait until targets have committed an index",
		Long: "Wait until targets have committed an index. It fails if one of them is halted before it,\n" +
			"and with --source also if a table of that source is refused, diverged or incomplete.",
		Example: "  logplayer wait --timeout 30s\n  logplayer wait --target kv-0 --index 42",
		Args:    cobra.NoArgs,
	}
	w.daemon = daemonFlag(cmd)
	cmd.Flags().Uint64Var(&w.index, "index", 0, "the `INDEX` to wait for (default: the log's present end)")
	cmd.Flags().StringArrayVar(&w.targets, "target", nil, "the `NAME` of a target to wait for; may be repeated (default: all)")
	cmd.Flags().StringArrayVar(&w.sources, "source", nil,
		"first  wait until the source of this `NAME` has all that is committed by now; may be repeated")
	cmd.MarkFlagsMutuallyExclusive("index", "source")
	timeoutFlag(cmd, &w.timeout, 0)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		w.toEnd = !cmd.Flag("index").Changed
		return w.daemon.withConn(func(conn *grpc.ClientConn) error { return w.run(cmd.Context(), conn) })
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
	if err := w.waitForSources(ctx, conn); err != nil {
		return err
	}
	w.sources = nil
	for w.toEnd {
		status, err := getStatus(ctx, conn, w.daemon)
		for _, t := range w.awaited(status) {
			if t.GetState() == player.Paused && t.GetPending() > 0 {
				fmt.Fprintf(os.Stderr, "waiting for target %s, which is paused\n", printable(t.GetName()))
			}
		}
		if log := status.GetLog(); log.GetName() != "" {
			w.index, w.toEnd = log.GetLast(), false
		} else if err := cmp.Or(context.Cause(ctx), err, retry.Sleep(ctx, 50*time.Millisecond, nil)); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var shown sync.WaitGroup
	defer shown.Wait()
	defer cancel()
	shown.Go(func() { w.showProgress(ctx, conn) })
	return w.daemon.withClient(func(c *client.Client) error { return c.Wait(ctx, w.index, w.targets...) })
}

func (w *waiter) run(ctx context.Context, conn *grpc.ClientConn) error {
	limited, cancel := withTimeout(ctx, w.timeout)
	defer cancel()
	err := w.wait(limited, conn)
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	status, err := getStatus(ctx, conn, w.daemon)
	if err == nil && status.GetLog().GetName() == "" {
		err = errors.New(status.GetLog().GetError())
	}
	if err == nil && len(w.sources) > 0 {
		err = errors.New(describeSources(status, w.sources))
	}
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
	if log := status.GetLog(); log.GetLast() < w.index {
		return fmt.Sprintf("the log ends at %d", log.GetLast())
	}
	var behind []string
	for _, t := range w.awaited(status) {
		text := fmt.Sprintf("target %s is %s", t.GetName(), t.GetState())
		if t.Index != nil {
			text += fmt.Sprint(" at index ", t.GetIndex())
		}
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
