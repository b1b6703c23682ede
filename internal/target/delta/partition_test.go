package delta

import (
	"slices"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func partitionsIn(files bucket.Bucket) (all []string) {
	for _, a := range latest(files).files {
		all = append(all, string(mustMarshal(a.PartitionValues)))
	}
	slices.Sort(all)
	return all
}

func TestPartitionsAreOfColumnsAndOfPeriodsInUTC(t *testing.T) {
	for _, holdsLatest := range []bool{false, true} {
		f := newFeeder(t, newMemory(), "", Options{Latest: holdsLatest, PartitionBy: Partitioning{{"month", "at"}, {"day", "at"}, {"hour", "at"}, {"", "US site"}}})
		schema := f.registered("t", "at:timestamp,`US site`:string")
		f.commit(put(schema, `{"at":"2026-01-01T00:30:00+01:00","US site":"a/b"}`), put(schema, `{}`))
		check.Equal(t, partitionsIn(f.files), []string{
			`{"US_site":"a/b","at_day":"2025-12-31","at_hour":"2025-12-31-23","at_month":"2025-12"}`,
			`{"US_site":null,"at_day":null,"at_hour":null,"at_month":null}`,
		})
		check.Contains(t, f.columns(), "at_month:string,at_day:date,at_hour:string")
		f.refuses(put(schema, `{"US site":""}`), "empty string", "out of the target's partition_by")
		f.refuses(put(f.registered("t", "at:timestamp,`US site`:string,at_day:date"), `{}`), "at_day", "derives")
	}
}

func TestAPartitioningThatDoesNotFitIsRefusedAtOnce(t *testing.T) {
	for item, cause := range map[string]string{"at": "write day(at)", "day(n)": "is a long", "hour(on)": "is a date", "absent": `no column "absent"`} {
		f := newLatest(t, item)
		schema := f.registered("t", "at:timestamp,on:date,n:long")
		check.Error(t, f.CheckTable(t.Context(), schema, false), cause)
		f.refuses(put(schema, `{}`), cause)
	}
	check.Error(t, new(Partitioning).Add("week(at)"), "neither a column")
}

func TestPresentRowsFollowAChangeOfPartitionsAndChangesNeedAReseed(t *testing.T) {
	for _, holdsLatest := range []bool{false, true} {
		f := newFeeder(t, newMemory(), "", Options{Latest: holdsLatest, PartitionBy: Partitioning{{"day", "at"}}})
		schema := f.registered("t", "at:timestamp,n:long")
		f.commit(put(schema, `{"n":1}`))
		f.options.PartitionBy = Partitioning{{column: "n"}}
		f.reopen()
		if !holdsLatest {
			f.refuses(put(schema, `{"n":2}`), `partitioned by ["at_day"], and not by n`, "target reseed")
			check.OK(t, f.Empty(t.Context(), "main", span.Move(spantest.At(1), spantest.At(0))))
		}
		f.commit(put(schema, `{"n":2}`))
		check.Equal(t, partitionsIn(f.files), []string{`{"n":"1"}`, `{"n":"2"}`})
		check.Equal(t, slices.Contains(latest(f.files).definition.PartitionColumns, "at_day"), false)
	}
}

func TestALakeLeavesATableOneColumnToStore(t *testing.T) {
	f := newFeeder(t, newMemory(), "", Options{Latest: true, isOfLake: true, PartitionBy: Partitioning{{column: "region"}, {column: "site"}}})
	f.commit(put(f.registered("t", "site:string,region:string"), `{"region":"eu","site":"a"}`))
	check.Equal(t, partitionsIn(f.files), []string{`{"region":"eu"}`})

	f = newLatest(t, "region")
	f.refuses(put(f.registered("t", "region:string"), `{"region":"eu"}`), "only the columns", changePartitionBy)
}
