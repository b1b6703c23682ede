package delta

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func (m *memory) size() (files, bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, data := range m.data {
		bytes += len(data)
	}
	return len(m.files), bytes
}

func TestATrickleLeavesABoundedNumberOfFiles(t *testing.T) {
	for _, holdsLatest := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			files := newMemory()
			f := newFeeder(t, files, "", Options{Latest: holdsLatest})
			schema, most := f.registered("t", "id:long"), 0
			var aMinuteAgo []*table
			for i := range 1500 {
				f.commit(put(schema, fmt.Sprintf(`{"id":%d}`, i)))
				time.Sleep(defaultInterval)
				count, _ := files.size()
				most = max(most, count)
				if i%50 == 0 {
					aMinuteAgo = append(aMinuteAgo, latest(files))
					for path := range aMinuteAgo[max(len(aMinuteAgo)-3, 0)].files {
						check.Must(files.Stat(context.Background(), path))
					}
				}
			}
			time.Sleep(10 * time.Minute)
			left, bytes := files.size()
			t.Logf("at most %d files, and then %d with %d bytes", most, left, bytes)
			check.Equal(t, []bool{most < 900, left < 520}, []bool{true, true})
			check.Equal(t, len(rowsIn(files)), 1500)
			check.Must(latest(files).readCommit(t.Context(), latest(files).version-keptVersions+1))
		})
	}
}

func TestAHistoryThatIsAskedForIsKept(t *testing.T) {
	for _, ask := range []func(*feeder){
		func(f *feeder) { f.options.History = time.Hour; f.reopen() },
		func(f *feeder) { setProperty(f.T, f.files.(*memory), logRetention, "interval 2 days") },
		func(f *feeder) { setProperty(f.T, f.files.(*memory), historyProperty, "") }, // as in a table of format 1
		func(f *feeder) { commitAsOther(f.T, f.files, theirFile(f.T, f.files.(*memory), true, "{}")) },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFeeder(t, newMemory(), "", Options{})
			schema := f.registered("t", "id:long")
			f.commit(put(schema, "{}"))
			first := dataFiles(f.files)[0]
			ask(f)
			for range 3 * keptVersions {
				f.commit(put(schema, "{}"))
				time.Sleep(10 * time.Second)
				if len(f.entries) == 2*keptVersions {
					f.reopen()
				}
			}
			check.Must(latest(f.files).readCommit(t.Context(), 0))
			check.Must(f.files.Stat(t.Context(), first.Name))
		})
	}
}

func TestAnotherEnginesCommitThatCameTooLateIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newMemory()
		s := open(t, files)
		trickle(t, s, 0, 3*time.Minute)
		check.OK(t, s.trimLog(t.Context()))
		check.OK(t, files.Create(t.Context(), logPath(commitName(7)), check.Must(encodeActions([]action{theirFile(t, files, true, "{}")}))))
		check.Error(t, s.trimLog(t.Context()), commitName(7), "Run it again")
		check.OK(t, s.trimLog(t.Context()))
	})
}
