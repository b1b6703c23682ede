package delta

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func (m *memory) counts() (gets, files int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.gets, len(m.files)
}

func TestTenThousandCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newMemory()
		s := open(t, files)
		check.OK(t, s.Apply(t.Context(), "idle", span.Move(span.Position{}, spantest.At(7))))
		for index := range uint64(10_000) {
			count(t, s, index, index+1)
			synctest.Wait()
		}
		time.Sleep(defaultPause)
		before, _ := files.counts()
		reopened := open(t, files)
		check.Equal(t, check.Must(reopened.Position(t.Context(), "main")), spantest.At(10_000))
		check.Equal(t, check.Must(reopened.Position(t.Context(), "idle")), spantest.At(7))
		live := len(latest(files).files)
		if gets, _ := files.counts(); gets-before > 220 || live > 3*minMerged {
			t.Fatalf("opening it twice read %d files, and it has %d", gets-before, live)
		}

		time.Sleep(day + 2*cleanupInterval)
		if _, left := files.counts(); left > 200 {
			t.Fatalf("%d files are left past the retention", left)
		}
		count(t, open(t, files), 10_000, 10_001)
		counted(t, files, 10_001)
	})
}
