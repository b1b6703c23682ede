package delta

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/shard/shardtest"
	"github.com/logplayer/logplayer/span"
)

func passesTheKit(t *testing.T, files bucket.Bucket) {
	check.OK(t, shardtest.Check(t.Context(), shardtest.Options[*Store]{
		Open:   func(context.Context) (*Store, error) { return Open(files, Options{}, quiet), nil },
		Crash:  (*Store).Close, // it writes nothing
		Keys:   func(context.Context, *Store) ([]string, error) { return texts(files, "_key") },
		Bad:    span.Put("shardtest", nil, []byte{0xff}),
		Shared: true,
	}))
}

func TestPassesTheKit(t *testing.T) { passesTheKit(t, bucket.Folder(t.TempDir())) }

func TestTwoWritersRaceForEachVersion(t *testing.T) {
	files := bucket.Folder(t.TempDir())
	var wg sync.WaitGroup
	for range 2 {
		committer := apply.Committer{Store: open(t, files), Log: "main"}
		wg.Go(func() {
			for index := range uint64(120) {
				if _, _, err := committer.Commit(t.Context(), []span.Span{counting(index, index+1)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	counted(t, files, 120)
}

// A client that tries again by itself sees its own commit as a rival's.
func TestACommitWhoseReplyIsLostCountsOnce(t *testing.T) {
	for _, reply := range []error{context.DeadlineExceeded, fs.ErrExist} {
		files := newMemory()
		s := open(t, hooked{files, func(name string, create func() error) error {
			if err := create(); err != nil || !isCommit(name) {
				return err
			}
			return reply
		}})
		if s.Apply(t.Context(), "main", counting(0, 3)) == nil {
			t.Fatal("it claims to know the outcome")
		}
		check.Equal(t, check.Must(s.Position(t.Context(), "main")), spantest.At(3))
		check.Equal(t, s.Apply(t.Context(), "main", counting(0, 3)), shard.ErrMoved)
		counted(t, files, 3)
	}
}

func TestACrashAroundAnyWriteLosesNothingAndLeavesNoOrphan(t *testing.T) {
	const entries = minMerged + 4 // past a compaction and some checkpoints
	crash := errors.New("crash")
	for at, crashed := int64(1), true; crashed; at++ {
		synctest.Test(t, func(t *testing.T) {
			files := newMemory()
			var steps atomic.Int64
			made := newDefinition()
			made.Configuration[checkpointInterval] = "7"
			made.Configuration[compactionInterval] = "interval 0 seconds"
			commitAsOther(t, files, made.changesSince(nil)...)
			s := open(t, hooked{files, func(_ string, create func() error) error {
				if steps.Add(1) >= at || create() != nil || steps.Add(1) >= at {
					return crash
				}
				return nil
			}})
			for index := uint64(0); index < entries && s.Apply(t.Context(), "main", counting(index, index+1)) == nil; index++ {
				synctest.Wait()
			}
			check.OK(t, s.Close())
			crashed, s = steps.Load() >= at, open(t, files)
			count(t, s, check.Must(s.Position(t.Context(), "main")).Index(), 2*entries)
			time.Sleep(day + 2*cleanupInterval)
			counted(t, files, 2*entries)
			check.Equal(t, len(dataFiles(files)), len(latest(files).files))
		})
	}
}

func TestAWriterThatIsFrozenJustBeforeItsCommit(t *testing.T) {
	// After many commits, the log is cleaned up past the version that the writer is about to take.
	for _, commits := range []uint64{2, 300} {
		synctest.Test(t, func(t *testing.T) {
			files, thaw, done := newMemory(), make(chan struct{}), make(chan error)
			busy := open(t, files)
			count(t, busy, 0, 1)
			frozen := open(t, hooked{files, func(name string, create func() error) error {
				if isCommit(name) {
					<-thaw
				}
				return create()
			}})
			go func() { done <- frozen.Apply(t.Context(), "other", counting(0, 1)) }()
			synctest.Wait()
			check.OK(t, files.Create(t.Context(), "logplayer-notes.parquet", nil))
			count(t, busy, 1, commits)
			time.Sleep(40 * day)
			close(thaw)
			if err := <-done; commits > 2 {
				check.Error(t, err, "cleaned up or replaced during a commit")
				check.OK(t, frozen.Apply(t.Context(), "other", counting(0, 1)))
			}
			time.Sleep(2 * day)
			check.Equal(t, check.Must(texts(files, "_log"))[commits:], []string{"other"})
			check.Equal(t, len(dataFiles(files)), len(latest(files).files)+1)
		})
	}
}

func restoreTo(version any) action {
	return action{CommitInfo: mustMarshal(tree{"operation": "RESTORE", "operationParameters": tree{"version": version}})}
}

func TestARestoreShowsInThePosition(t *testing.T) {
	restored := func(at, index uint64) span.Position { return span.NewPosition(restoredID, at, index, 0) }
	for _, c := range []struct {
		commits []action // from version 3 on
		want    span.Position
	}{
		{[]action{restoreTo("1")}, restored(3, 2)},
		{[]action{restoreTo(nil)}, restored(3, 0)},
		{[]action{{CommitInfo: []byte(`"RESTORE"`)}, restoreTo(2)}, spantest.At(3)},
		{[]action{restoreTo("0"), restoreTo("2")}, spantest.At(3)},
		{[]action{restoreTo("0"), restoreTo("2"), restoreTo("3")}, restored(3, 1)},
	} {
		files := newMemory()
		running := open(t, files)
		count(t, running, 0, 3)
		for _, a := range c.commits {
			commitAsOther(t, files, a)
		}
		hide := func() {
			now := latest(files)
			check.OK(t, writeCheckpoint(t.Context(), files, now.version, now.state()))
		}
		check.Equal(t, check.Must(running.Position(t.Context(), "main")), c.want)
		hide()
		check.Equal(t, check.Must(open(t, files).Position(t.Context(), "main")), c.want)
		check.OK(t, running.Apply(t.Context(), "other", counting(0, 1)))
		hide()
		check.Equal(t, check.Must(open(t, files).Position(t.Context(), "main")), c.want)

		check.OK(t, running.Apply(t.Context(), "main", span.Move(c.want, spantest.At(1))))
		check.Equal(t, check.Must(open(t, files).Position(t.Context(), "main")), spantest.At(1))
	}
}

func TestATableThatIsDeletedStartsOver(t *testing.T) {
	dir := t.TempDir()
	s := open(t, bucket.Folder(dir))
	count(t, s, 0, 3)
	check.OK(t, os.RemoveAll(dir))
	check.Equal(t, s.Apply(t.Context(), "main", counting(3, 4)), shard.ErrMoved)
	count(t, s, 0, 4)
	counted(t, bucket.Folder(dir), 4)
}

func TestTablesThatItMayNotWrite(t *testing.T) {
	with := func(change func(*metadata)) action {
		m := *newDefinition().metadata
		change(&m)
		return action{Metadata: &m}
	}
	column := func(kind, more string) action {
		return with(func(m *metadata) {
			m.SchemaString = fmt.Sprintf(`{"type":"struct","fields":[{"name":"x","type":%s,"nullable":true,"metadata":{%s}}]}`, kind, more)
		})
	}
	for want, a := range map[string]action{
		"the features deletionVectors, rowTracking": {Protocol: &protocol{3, 7, []string{"deletionVectors"}, []string{"rowTracking", "deletionVectors"}}},
		"writer version 3, for CHECK constraints":   {Protocol: &protocol{MinReaderVersion: 1, MinWriterVersion: 3}},
		"reader version 4":                          {Protocol: &protocol{MinReaderVersion: 4, MinWriterVersion: 7}},
		"would forget its position":                 with(func(m *metadata) { m.Configuration[txnRetention] = "interval 1 day" }),
		`column "x" that has an invariant`:          column(`"long"`, `"delta.invariants":"{}"`),
		`column "x" that has the type variant`:      column(`"variant"`, ""),
		`is "varchar(3)"`:                           column(`"string"`, `"__CHAR_VARCHAR_TYPE_STRING":"varchar(3)"`),
		"a later release":                           {Txn: &txn{AppID: "logplayer/v3/index/main"}},
	} {
		files := newMemory()
		s := open(t, files)
		count(t, s, 0, 1)
		commitAsOther(t, files, a)
		err := s.Apply(t.Context(), "main", counting(1, 2))
		check.Error(t, err, want)
		check.Equal(t, problem.IsHalt(err), true)
	}
}

func TestALogWithAHoleIsNotWritten(t *testing.T) {
	files := newMemory()
	count(t, open(t, files), 0, 3)
	check.OK(t, files.Delete(t.Context(), logPath(commitName(1))))
	_, err := open(t, files).Position(t.Context(), "main")
	check.Error(t, err, "neither version 1 nor a later checkpoint")
}

func TestAReseedsRowsComeBeforeTheLog(t *testing.T) {
	files := newMemory()
	rows := spantest.Of(1<<62, []span.Mutation{span.Truncate("t"), span.Put("t", nil, []byte("row"))})
	seeding := check.Must(span.Decode(span.Position{}, span.NewPosition(connector.SeedingID, 1, rows.To().Index(), 0), rows.Bytes()))
	check.OK(t, open(t, files).Apply(t.Context(), "main", seeding))
	check.Equal(t, check.Must(texts(files, "_index")), []string{"0"})
}

func TestStringBounds(t *testing.T) {
	long := strings.Repeat("a", prefixRunes-1)
	check.Equal(t, upperBound(long+"z"), any(long+"z"))
	check.Equal(t, upperBound(long+"zz"), any(long+"{"))
	check.Equal(t, upperBound(long+"\uD7FFx"), any(long[1:]+"b"))
	check.Equal(t, upperBound(strings.Repeat("\U0010FFFF", 40)), nil)
	check.Equal(t, prefix(long+"éé"), long+"é")
}

func TestRetention(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"": time.Minute, "INTERVAL 1 week 2 hours": 170 * time.Hour, "30 days": 30 * day, "interval 0 second": 0, "a while": 1<<63 - 1, "99999 weeks": 1<<63 - 1,
	} {
		d := definition{metadata: &metadata{Configuration: map[string]string{fileRetention: text}}}
		check.Equal(t, d.duration(fileRetention, time.Minute), want)
	}
}
