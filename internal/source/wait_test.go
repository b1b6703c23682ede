package source

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/embedded"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/wal"
)

// idleSource has a fence that the log has always reached.
type idleSource struct{ connector.Source }

func (idleSource) Fence(context.Context) (connector.Offset, error) { return 0, nil }
func (idleSource) Tables() []connector.SourceTable                 { return nil }
func (idleSource) Matches(string) bool                             { return false }

func TestWaitOnAnIdleSourceLastsUntilTheEndOfACopyIsDurable(t *testing.T) {
	ctx, quiet := t.Context(), slog.New(slog.DiscardHandler)
	log := check.Must(embedded.Open("", wal.Options{Logger: quiet, Env: disk.Env{Folder: disktest.New(1).Folder()}}))
	defer log.Close()
	r := check.Must(Open(Config{Name: "s", Source: idleSource{}}, log.Writer, noTargets{}, quiet))
	b := check.Must(openBatcher(r))
	defer b.close()
	f := newFeed(b)
	f.Connected()
	check.OK(t, f.Between(ctx, func() error { f.put("t", new(tableState)); return nil }))

	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	check.Error(t, r.Wait(brief), "deadline exceeded")

	var syncing sync.WaitGroup
	running, stop := context.WithTimeout(ctx, time.Minute)
	defer syncing.Wait()
	defer stop()
	syncing.Go(func() { _ = b.keepSyncing(running) })
	check.OK(t, r.Wait(running))
	check.Equal(t, log.Info().End.Index(), b.latest.Load().Index)
}
