package source

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/embedded"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

type noTargets struct{ Targets }

func (noTargets) FindGaps(context.Context, map[string]connector.Unsent) map[string]error { return nil }

func TestASchemaIsKeptFromAddSchemasUntilNothingNamesIt(t *testing.T) {
	ctx, quiet := t.Context(), slog.New(slog.DiscardHandler)
	log := check.Must(embedded.Open("", wal.Options{Retain: time.Nanosecond, Logger: quiet, Env: disk.Env{Folder: disktest.New(1).Folder()}}))
	b := check.Must(openBatcher(check.Must(Open(Config{Name: "s"}, log.Writer, noTargets{}, quiet))))
	f := newFeed(b)
	var versions []span.Schema
	for n := range 4 {
		versions = append(versions, check.Must(span.NewSchema("t", []span.Column{{Name: fmt.Sprint("c", n), LogicalType: "long"}}, nil)))
	}
	expect := func(want ...int) {
		t.Helper()
		check.Eventually(t, 10*time.Second, "all to be trimmed", func() bool { return log.Maintain() == nil && log.Info().Base == log.Info().End })
		check.OK(t, log.Maintain())
		var kept []int
		for n, schema := range versions {
			if f.schema(schema.ID()).ID() != 0 {
				kept = append(kept, n)
			}
		}
		check.Equal(t, kept, want)
	}
	check.OK(t, f.Between(ctx, func() error {
		f.put("t", &tableState{Schema: versions[0].ID(), Shown: versions[0].ID()})
		return f.AddSchemas(versions[0])
	}))

	look := func() (connector.Survey, error) { return nil, nil }
	check.OK(t, f.Survey(ctx, look, func(connector.Survey) error {
		check.OK(t, f.AddSchemas(versions[1]))
		check.OK(t, f.Advance(ctx, 10))
		expect(0, 1)
		return nil
	}))
	check.OK(t, f.Advance(ctx, 20))
	expect(0)

	// The new state waits in the batch, and targets still show the first schema.
	f.Begin(30, 1)
	check.OK(t, f.AddSchemas(versions[2]))
	f.Copy(connector.Definition{Schema: versions[2]}, connector.Placement{}, false)
	check.OK(t, f.End(ctx, 31))
	expect(0, 2)
	check.OK(t, f.Flush(ctx))
	check.Equal(t, len(b.reserved.open), 0)
	expect(0, 2)

	check.OK(t, f.AddSchemas(versions[3]))
	expect(0, 2, 3)
	b.close()
	expect(0, 2)
}
