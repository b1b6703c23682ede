package sourcetest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/sourcetest"
	"github.com/logplayer/logplayer/internal/testkit/toy/spool"
)

// A folder is a spool as a sourcetest.Database. The source is given each feed through flaw.
type folder struct {
	t     *testing.T
	dir   string
	files int
	flaw  func(*folder, connector.Feed) connector.Feed
}

func (f *folder) Source() connector.Source {
	source, _, err := spool.Connector("suite", "spool://"+f.dir, "")
	check.OK(f.t, err)
	if f.flaw == nil {
		return source
	}
	return flawed{source, f}
}

func (f *folder) Commit(ids ...int) {
	var rows []string
	for _, id := range ids {
		rows = append(rows, fmt.Sprintf(`{"id":%d}`, id))
	}
	f.files++
	check.OK(f.t, spool.Write(f.dir, f.files, rows...))
}

// AwaitConfirmation waits for two, since the first may have been on its way already.
func (f *folder) AwaitConfirmation() {
	for range 2 {
		path := filepath.Join(f.dir, "confirmed")
		check.Eventually(f.t, time.Minute, "the first confirmation", func() bool { return os.Chtimes(path, time.Time{}, time.Unix(1, 0)) == nil })
		check.Eventually(f.t, time.Minute, "a confirmation", func() bool { return check.Must(os.Stat(path)).ModTime().Unix() > 1 })
	}
}

type flawed struct {
	connector.Source
	folder *folder
}

func (s flawed) Follow(ctx context.Context, feed connector.Feed) error {
	return s.Source.Follow(ctx, s.folder.flaw(s.folder, feed))
}

// confirmsEarly takes what it has appended for durable.
type confirmsEarly struct{ connector.Feed }

func (f confirmsEarly) Durable() (durable, wanted connector.Offset) { return f.Checkpoint().Offset, 0 }

// resumesFromDatabase starts from what it last confirmed, and not from the log's checkpoint.
type resumesFromDatabase struct {
	connector.Feed
	confirmed connector.Offset
}

func (f resumesFromDatabase) Checkpoint() connector.Checkpoint {
	return connector.Checkpoint{Offset: f.confirmed}
}

// ignoresParts sends the whole of a transaction again, although the log has a part of it.
type ignoresParts struct{ connector.Feed }

func (f ignoresParts) Begin(commit connector.Offset, id uint64) uint64 {
	f.Feed.Begin(commit, id)
	return 0
}

func TestASoundSourcePasses(t *testing.T) {
	sourcetest.Run(t, func(t *testing.T) sourcetest.Database { return &folder{t: t, dir: t.TempDir()} })
}

func TestEachFlawIsCaught(t *testing.T) {
	for _, c := range []struct {
		scenario, want string
		flaw           func(*folder, connector.Feed) connector.Feed
	}{
		{"power cut before a sync", "confirmed a transaction before the log had synced it", func(_ *folder, feed connector.Feed) connector.Feed {
			return confirmsEarly{feed}
		}},
		{"restart after lost confirmations", "row 1 is in the log twice", func(f *folder, feed connector.Feed) connector.Feed {
			return resumesFromDatabase{feed, check.Must(spool.Confirmed(f.dir))}
		}},
		{"failure within a large transaction", "row 1 is in the log twice", func(_ *folder, feed connector.Feed) connector.Feed {
			return ignoresParts{feed}
		}},
	} {
		i := slices.IndexFunc(sourcetest.Scenarios, func(s sourcetest.Scenario) bool { return s.Name == c.scenario })
		check.Error(t, sourcetest.Scenarios[i].Check(t.Context(), &folder{t: t, dir: t.TempDir(), flaw: c.flaw}), c.want)
	}
}
