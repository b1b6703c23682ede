package delta

import (
	"os"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

var sampleOptions = Options{Latest: true, PartitionBy: Partitioning{{"day", "at"}}}

// sampleEntries are the log that the stored lake has the first three entries of.
func sampleEntries(f *feeder) [][]span.Mutation {
	s := f.source("public.t", "*1:id:integer", "2:at:date")
	return [][]span.Mutation{
		{put(s, `{"id":1,"at":"2026-01-31"}`), put(s, `{"id":2,"at":"2026-01-31"}`), put(s, `{"id":3}`)},
		{deleteOf(s, `{"id":1}`)},
		{span.Alter(s, span.Alteration{Kind: span.BeginCopy}), put(s, `{"id":4}`).AsCopied(span.AskedCopy), put(s, `{"id":5}`).AsCopied(span.AskedCopy)},
		{deleteOf(s, `{"id":4}`).InCopy(span.AskedCopy), span.Alter(s, span.Alteration{Kind: span.EndCopy})},
	}
}

func TestALakeOfFormat2GoesOnWithItsCopy(t *testing.T) {
	dir := t.TempDir()
	check.OK(t, os.CopyFS(dir, os.DirFS("testdata/format2")))
	f := newFeeder(t, bucket.Folder(dir), "{schema}/{table}", sampleOptions)
	table := bucket.Under(f.files, "public/t")
	check.Equal(t, check.Must(f.Position(t.Context(), "main")), spantest.At(3))
	check.Equal(t, rowsIn(table), []string{"at=2026-01-31 id=2", "id=3"})

	entries := sampleEntries(f)
	f.entries = entries[:3]
	f.commit(entries[3]...)
	check.Equal(t, rowsIn(table), []string{"id=5"})
}
