package delta

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func setProperty(t *testing.T, files *memory, name, value string) {
	m := *latest(files).definition.metadata
	m.Configuration = maps.Clone(m.Configuration)
	m.Configuration[name] = value
	commitAsOther(t, files, action{Metadata: &m})
}

// trickle applies an entry at the usual commit interval, and returns the last index.
func trickle(t *testing.T, s *Store, index uint64, lasting time.Duration) uint64 {
	for began := time.Now(); time.Since(began) < lasting; index++ {
		count(t, s, index, index+1)
		time.Sleep(400 * time.Millisecond)
	}
	return index
}

func TestAnOptimizeOfTenSecondsWinsAtOnceOrOnItsNextTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newMemory()
		s := open(t, files)
		index, outcomes := trickle(t, s, 0, time.Second), ""
		for range 26 {
			read := latest(files).files
			index = trickle(t, s, index, 10*time.Second)
			now := latest(files).files
			lost := slices.ContainsFunc(slices.Collect(maps.Keys(read)), func(path string) bool { return now[path] == nil })
			outcomes += map[bool]string{false: ".", true: "x"}[lost]
		}
		check.Equal(t, outcomes, "...........x...........x..")

		time.Sleep(defaultPause) // the last round needs no commit to start it
		check.Equal(t, len(latest(files).files) < minMerged, true)
		counted(t, files, index)
	})
}

func TestCompactionCanBeSwitchedOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newMemory()
		s := open(t, files)
		count(t, s, 0, 2*minMerged)
		setProperty(t, files, compactionInterval, "off")
		time.Sleep(day)
		check.Equal(t, len(latest(files).files), 2*minMerged)

		setProperty(t, files, compactionInterval, "interval 0 seconds")
		count(t, s, 2*minMerged, 2*minMerged+1)
		synctest.Wait()
		check.Equal(t, len(latest(files).files), 1)
	})
}

func TestDecidingOnAMergeDoesNotLookAtEachFile(t *testing.T) {
	s := newSnapshot()
	actions := newDefinition().changesSince(nil)
	for i := range 10_000 {
		path := fmt.Sprintf("%s%s-%d-%[2]s-A.parquet", filePrefix, hash(""), i)
		actions = append(actions, action{Add: &add{Path: path, PartitionValues: partition{"day": new(fmt.Sprint(i / 10))}}})
	}
	s.apply(0, actions)
	check.Equal(t, len(s.small.groups), 1000)
	check.Equal(t, testing.AllocsPerRun(1, func() { s.untilMerge(false) }) < 10, true)
}

// cleanLog leaves only a checkpoint of the latest version, as another engine's clean-up may.
func cleanLog(t *testing.T, files *memory) {
	commitAsOther(t, files, action{CommitInfo: []byte("{}")})
	now := latest(files)
	check.OK(t, writeCheckpoint(t.Context(), files, now.version, now.state()))
	for version := range now.version {
		check.OK(t, files.Delete(t.Context(), logPath(commitName(version))))
	}
}

func TestARestoreHaltsAlsoOnceItsCommitIsCleanedUp(t *testing.T) {
	const row = `{"_log":"main"}`
	suspected := span.NewPosition(restoredID, 0, 0, 0)
	for name, c := range map[string]struct {
		commit func(*memory, action) []action
		want   span.Position
	}{
		"restore": {func(_ *memory, undo action) []action { return []action{restoreTo(1), undo} }, suspected},
		"append":  {func(m *memory, _ action) []action { return []action{theirFile(t, m, true, row)} }, spantest.At(3)},
		"optimize": {func(m *memory, _ action) []action {
			return append(removeAll(m), theirFile(t, m, true, row, row, row))
		}, spantest.At(3)},
	} {
		t.Run(name, func(t *testing.T) {
			files := newMemory()
			first := open(t, files)
			count(t, first, 0, 3)
			check.OK(t, first.Close())
			var undo action
			for _, a := range check.Must(latest(files).readCommit(t.Context(), 2)) {
				if a.Add != nil {
					undo = a.Add.removal(0, true)
				}
			}
			commitAsOther(t, files, c.commit(files, undo)...)
			cleanLog(t, files)
			position := func() span.Position { return check.Must(open(t, files).Position(t.Context(), "main")) }
			check.Equal(t, position(), c.want)
			check.OK(t, open(t, files).Apply(t.Context(), "other", counting(0, 1)))
			check.Equal(t, position(), c.want)
			check.OK(t, open(t, files).Apply(t.Context(), "main", span.Move(c.want, spantest.At(2))))
			check.Equal(t, position(), spantest.At(2))
		})
	}
}

func TestATableWithNoWitnessesHaltsOnlyIfItsLastFileIsGone(t *testing.T) {
	files := newMemory()
	first := open(t, files)
	count(t, first, 0, 3)
	check.OK(t, first.Close())
	for version := range int64(3) {
		actions := slices.DeleteFunc(check.Must(latest(files).readCommit(t.Context(), version)), func(a action) bool {
			return a.Txn != nil && (a.Txn.AppID == rowCountApp || a.Txn.AppID == lastFileApp)
		})
		check.OK(t, files.Replace(t.Context(), logPath(commitName(version)), check.Must(encodeActions(actions))))
	}
	cleanLog(t, files)
	check.Equal(t, latest(files).position("main"), spantest.At(3))

	commitAsOther(t, files, append(removeAll(files), restoreTo(0))...)
	cleanLog(t, files)
	check.Equal(t, latest(files).position("main").LogID(), restoredID)
}

func TestATableIsWrittenAgainOnceAFeatureIsDropped(t *testing.T) {
	files := newMemory()
	s := open(t, files)
	count(t, s, 0, 1)
	commitAsOther(t, files, action{Protocol: &protocol{3, 7, []string{"deletionVectors"}, []string{"deletionVectors"}}})
	check.Error(t, s.Apply(t.Context(), "main", counting(1, 2)), "DROP FEATURE")
	dropped := action{Protocol: &protocol{1, 7, nil, []string{"appendOnly", "invariants", "checkpointProtection"}}}
	check.OK(t, files.Create(t.Context(), logPath(commitName(2)), check.Must(encodeActions([]action{dropped}))))
	count(t, s, 1, 2)
	counted(t, files, 2)
}

func TestAFeatureThatCannotBeDroppedIsNotAdvisedToBe(t *testing.T) {
	d := define(&protocol{3, 7, []string{"deletionVectors"}, []string{"deletionVectors", "generatedColumns"}}, newDefinition().metadata)
	check.Error(t, d.unwritable, "does not implement. Use another table")
}

func TestProtectedHistoryGoesAllAtOnceAndCommitsFirst(t *testing.T) {
	checkpoint := func(version int64) string { return paddedVersion(version) + ".checkpoint.parquet" }
	names := []string{commitName(0), checkpoint(1), commitName(1), checkpoint(2), commitName(2), commitName(3), checkpoint(4), commitName(4)}
	for before, want := range map[string][]string{
		"3":    {commitName(0), commitName(1), commitName(2), checkpoint(1), checkpoint(2), commitName(3)},
		"5":    nil,
		"soon": nil,
	} {
		d := definition{protocol: &protocol{WriterFeatures: []string{protectionFeature}}, metadata: &metadata{Configuration: map[string]string{protectedBefore: before}}}
		var listed []bucket.File
		for _, name := range names {
			listed = append(listed, bucket.File{Name: name})
		}
		var got []string
		for _, f := range d.expired(listed, time.Time{}) {
			got = append(got, f.Name)
		}
		check.Equal(t, got, want)
	}
}
