package files

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// A rig is a log that acknowledges at once, and a folder of files.
type rig struct {
	t        *testing.T
	progress client.Progress
	values   []string
	// failAt is the number of a transaction that fails once.
	failAt uint64
	asNew  bool
	notes  string
	schema span.Schema
	key    string
	added  chan struct{}
}

func newRig(t *testing.T) *rig {
	t.Chdir(t.TempDir())
	return &rig{t: t}
}

func (r *rig) Progress() client.Progress { return r.progress }

func (r *rig) AppendWithCheckpoint(_ context.Context, checkpoint []byte, mutations ...span.Mutation) (uint64, error) {
	if r.progress.Number+1 == r.failAt {
		r.failAt = 0
		return 0, errors.New("interrupted")
	}
	check.OK(r.t, limit.CheckCheckpoint(checkpoint))
	if checkpoint != nil {
		r.progress.Checkpoint = checkpoint
	}
	r.progress.Number++
	r.values = append(r.values, string(mutations[0].Value()))
	if r.added != nil {
		r.added <- struct{}{}
	}
	return r.progress.Number, nil
}

func records(ids ...int) (all []string) {
	for _, id := range ids {
		all = append(all, fmt.Sprintf(`{"id":%d}`, id))
	}
	return all
}

func (r *rig) write(name string, ids ...int) {
	check.OK(r.t, os.WriteFile(name, []byte(strings.Join(records(ids...), "\n")), 0o600))
}

func (r *rig) load(names ...string) error {
	r.notes = ""
	job := Job{Input: check.Must(NewInput(names, "")), Parser: &jsonl.Parser{Table: "t", Key: r.key}, Producer: r, Name: "p", AsNew: r.asNew}
	job.Schema = r.schema
	job.Note = func(line string) { r.notes += line + "\n" }
	return job.Run(r.t.Context())
}

func (r *rig) has(ids ...int) {
	r.t.Helper()
	check.Equal(r.t, r.values, records(ids...))
}

func upTo(n int) (ids []int) {
	for id := range n {
		ids = append(ids, id)
	}
	return ids
}

func TestEachFileIsLoadedOnce(t *testing.T) {
	r := newRig(t)
	r.write("a", 1, 2)
	r.write("b", 3)
	r.write("copy", 1, 2)
	r.write("empty")
	check.OK(t, r.load("a"))
	check.OK(t, r.load("b", "empty", "b"))
	check.OK(t, r.load("copy"))
	check.Equal(t, r.notes, "copy was loaded before, and is skipped\n")
	r.has(1, 2, 3)

	r.write("a", 1, 2, 4)
	check.OK(t, r.load("a", "b"))
	check.Contains(t, r.notes, "a went on after its first 2 transactions", "b was loaded before")
	r.has(1, 2, 3, 4)
}

func TestAnInterruptedFileResumesAfterOthers(t *testing.T) {
	ids := upTo(2*maxGroup + 5)
	for _, failAt := range []int{1, 2, maxGroup, maxGroup + 1, maxGroup + 2, len(ids)} {
		r := newRig(t)
		r.write("a", ids...)
		r.write("b", -1)
		r.failAt = uint64(failAt)
		check.Error(t, r.load("a"), fmt.Sprintf("a, line %d: interrupted", failAt))
		check.OK(t, r.load("b"))
		check.OK(t, r.load("a", "b"))
		r.has(slices.Insert(slices.Clone(ids), failAt-1, -1)...)
	}
}

func TestAChangedFileIsRefusedUnlessItIsDeclaredNew(t *testing.T) {
	for _, changed := range [][]int{{9, 2, 3}, {1, 9, 3}, {1, 2}} {
		r := newRig(t)
		r.write("a", 1, 2, 3)
		check.OK(t, r.load("a"))
		r.write("a", changed...)
		check.Error(t, r.load("a"), `a does not begin with what producer "p" has already appended`, "--as-new")
		r.has(1, 2, 3)

		r.asNew = true
		check.OK(t, r.load("a", "a"))
		r.asNew = false
		check.OK(t, r.load("a"))
		r.has(append([]int{1, 2, 3}, changed...)...)
	}
}

func TestAnExportMayReturnToWhatItHasHad(t *testing.T) {
	r := newRig(t)
	r.asNew = true
	for _, step := range []struct {
		name string
		id   int
	}{{"a", 1}, {"a", 2}, {"a", 1}, {"b", 2}} {
		r.write(step.name, step.id)
		check.OK(t, r.load(step.name, step.name))
	}
	check.OK(t, r.load("a", "b"))
	r.write("b", 2, 1, 3)
	check.OK(t, r.load("b"))
	r.has(1, 2, 1, 2, 1, 3)
}

func TestAFileMayGoOnUnderAnotherName(t *testing.T) {
	r := newRig(t)
	r.write("a", 1)
	r.write("b", 1, 2)
	r.write("c", 1, 2, 3)
	check.OK(t, r.load("a", "b"))
	check.OK(t, r.load("a", "b", "c"))
	r.write("rotated", 1, 2, 3, 4)
	r.write("c", 5)
	check.OK(t, r.load("rotated", "c"))
	r.asNew = true
	check.OK(t, r.load("a", "b", "rotated", "c"))
	r.has(1, 2, 3, 4, 5)
}

func TestAShorterCumulativeExportIsNotLoadedAfterALongerOne(t *testing.T) {
	r := newRig(t)
	r.write("1", 1)
	r.write("2", 1, 2)
	r.write("10", 1, 2, 3)
	check.Error(t, r.load("1", "10", "2"), "a longer file with the same first record")
	r.has(1, 2, 3)
}

func TestFilesWithTheSameFirstRecord(t *testing.T) {
	r := newRig(t)
	r.write("a", 1, 2)
	r.write("b", 1, 3, 4)
	r.write("part", 1)
	check.OK(t, r.load("a", "b"))
	check.Contains(t, r.notes, "b has the first record of a file that was loaded before")
	check.Error(t, r.load("part"), "a longer file with the same first record")
	r.write("joined", 1, 3, 4, 1, 2)
	check.OK(t, r.load("joined"))
	r.write("a", 1, 2, 5, 6)
	check.OK(t, r.load("b", "a", "b", "a"))
	r.has(1, 2, 1, 3, 4, 5, 6)
}

func TestLoadedFilesAreNotLoadedAgainOnceTheyAreJoined(t *testing.T) {
	r := newRig(t)
	r.write("a", 1, 2)
	r.write("b", 3, 4)
	r.write("c", 5)
	check.OK(t, r.load("a", "b", "c"))
	r.write("all", 1, 2, 5, 3, 4)
	check.OK(t, r.load("all"))
	check.Contains(t, r.notes, "all is joined from files that were loaded before", "all was loaded before, and is skipped")
	r.has(1, 2, 3, 4, 5)

	r.write("all", 1, 2, 5, 3, 4, 6, 7)
	r.failAt = 7
	check.Error(t, r.load("all"), "all, line 7: interrupted")
	check.OK(t, r.load("all", "a", "b", "c", "all"))
	r.has(1, 2, 3, 4, 5, 6, 7)
}

func TestAFileMayGrowByRecordsThatOnlyBeginLikeALoadedFile(t *testing.T) {
	for _, growth := range [][]int{{3}, {3, 9}, {3, 4, 9, 9}, {1, 2}} {
		r := newRig(t)
		r.write("a", 1, 2)
		r.write("b", 3, 4, 5)
		check.OK(t, r.load("a", "b"))
		r.write("a", append([]int{1, 2}, growth...)...)
		check.OK(t, r.load("a", "b", "a"))
		r.has(append([]int{1, 2, 3, 4, 5}, growth...)...)
	}
}

func TestADeadLetterHasItsCauseAndDoesNotChangeWhatItsFileIs(t *testing.T) {
	r := newRig(t)
	r.schema = check.Must(record.Table{Name: "t", Columns: check.Must(column.ParseList("id:long,day:date")), DeadLetters: "bad"}.Schema())
	for _, name := range []string{"a.csv", "copy.csv"} {
		check.OK(t, os.WriteFile(name, []byte("id,day\n1,01/02/2026\n2,\n"), 0o600))
		check.OK(t, r.load(name))
	}
	check.Equal(t, r.values, []string{
		`{"table":"t","cause":"a.csv, line 2: column \"day\": \"01/02/2026\" could have its day or its month first. Set date-order to dmy or mdy",` +
			`"record":"1,01/02/2026","op":"put"}`,
		`{"id":2}`,
	})
}

func TestARecordThatLacksItsKeyFieldIsADeadLetter(t *testing.T) {
	r := newRig(t)
	r.key = "id"
	check.OK(t, os.WriteFile("a", []byte("{}\n"+`{"id":2}`), 0o600))
	check.Error(t, r.load("a"), `a, line 1: the record has no field "id"`)
	r.schema = check.Must(record.Table{Name: "t", Columns: check.Must(column.ParseList("id:long")), DeadLetters: "bad"}.Schema())
	check.OK(t, r.load("a"))
	check.Equal(t, r.values, []string{
		`{"table":"t","cause":"a, line 1: the record has no field \"id\" to take its key from","record":"{}","op":"put"}`, `{"id":2}`,
	})
}

func TestAFullProducerForgetsNoFile(t *testing.T) {
	r := newRig(t)
	r.write("a", -1)
	r.write("b", -2)
	r.write("c", -3)
	r.progress = client.Progress{Number: 1, Checkpoint: encodeCheckpoint(0, make([]loadedFile, MaxFiles-2), []uint64{0})}
	check.OK(t, r.load("a", "b"))
	check.Error(t, r.load("c"), "has loaded 2000 files")
	r.write("a", append([]int{-1}, upTo(maxGroup)...)...)
	check.OK(t, r.load("a", "b"))
	r.has(append([]int{-1, -2}, upTo(maxGroup)...)...)
}

func TestAStreamIsAppendedWithoutWaiting(t *testing.T) {
	r := newRig(t)
	r.added = make(chan struct{})
	out, in, err := os.Pipe()
	check.OK(t, err)
	defer out.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = out
	done := make(chan error)
	go func() { done <- r.load() }()
	for _, line := range records(1, 2) {
		check.Must(in.WriteString(line + "\n"))
		select {
		case <-r.added:
		case <-time.After(10 * time.Second):
			t.Fatal("the record waits for the next")
		}
	}
	check.OK(t, in.Close())
	check.OK(t, <-done)
	r.has(1, 2)
}

// Each sample is what its version stored for the files a, of ids 1 and 2, and b, of id 3.
func TestStoredCheckpoints(t *testing.T) {
	for _, sample := range []string{
		"019722d45e8d78b93a77bdeb2f71b553d097b9703597275b5860fd42c9143c9ad5",
		"020000000000000002000242eceae2f82a317500000000000000020d77cdac4c7375162f0cb3e2bb19ccbc0000000000000000000000000000000012f8d175bb19ccbc",
	} {
		r := newRig(t)
		r.progress = client.Progress{Number: 3, Checkpoint: check.Must(hex.DecodeString(sample))}
		r.write("a", 1, 2)
		r.write("b", 3, 4)
		r.write("c", 5)
		if sample[1] == '1' { // it does not tell which files it covers
			check.Error(t, r.load("c"), "does not begin with", "with any new files after that")
			check.Error(t, r.load("b", "a"), "does not begin with")
		}
		check.OK(t, r.load("a", "b"))
		check.OK(t, r.load("c", "b", "a"))
		r.has(4, 5)
	}
}

func TestAnotherProgramsProducerIsRefused(t *testing.T) {
	r := newRig(t)
	r.write("a", 1)
	ours := encodeCheckpoint(0, make([]loadedFile, 1), []uint64{0})
	for _, checkpoint := range [][]byte{nil, {0x81, 0}, ours[:20], ours} {
		r.progress = client.Progress{Number: 2, Checkpoint: checkpoint}
		check.Error(t, r.load("a"), "used by another program")
	}
}
