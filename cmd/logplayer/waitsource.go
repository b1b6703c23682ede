package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// waitForSources waits until the log has all that the sources have committed, and shows the progress of each copy
// meanwhile.
func (w *waiter) waitForSources(ctx context.Context, conn *grpc.ClientConn) error {
	if len(w.sources) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var shown sync.WaitGroup
	defer shown.Wait()
	defer cancel()
	shown.Go(func() { w.showCopies(ctx, conn) })
	_, err := pb.NewAdminClient(conn).Wait(ctx, &pb.WaitRequest{Sources: w.sources, SourcesOnly: true})
	if status.Code(err) == codes.DeadlineExceeded {
		return context.DeadlineExceeded
	}
	return rpc.Unreachable("daemon", w.daemon.hostPort, err)
}

func (w *waiter) showCopies(ctx context.Context, conn *grpc.ClientConn) {
	bar := newProgress("")
	defer func() { bar.clear() }()
	for bar.enabled && retry.Sleep(ctx, 200*time.Millisecond, nil) == nil {
		status, _ := getStatus(ctx, conn, w.daemon) // the wait itself reports an unreachable daemon
		for _, s := range status.GetSources() {
			for _, t := range s.GetTables() {
				if t.GetState() != source.Copying && t.GetCopiedRows() == 0 {
					continue
				}
				if label := "copying " + t.GetName(); label != bar.label {
					bar.clear()
					bar = newProgress(label)
				}
				bar.set(min(t.GetCopiedRows(), cmp.Or(t.GetEstimatedRows(), t.GetCopiedRows())), t.GetEstimatedRows())
				break
			}
		}
	}
}

func describeSources(status *pb.StatusResponse, names []string) string {
	var texts []string
	for _, s := range status.GetSources() {
		if slices.Contains(names, s.GetName()) {
			texts = append(texts, strings.TrimSuffix(fmt.Sprintf("source %s is %s: %s", s.GetName(), s.GetState(), s.GetError()), ": "))
		}
	}
	return strings.Join(texts, "; ")
}
