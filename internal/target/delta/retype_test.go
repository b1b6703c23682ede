package delta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

// A change is a put to a source's table.
type change struct {
	table, value string
	columns      []span.Column
}

// typed returns a put to a table whose one column, n, has a logical type.
func typed(table, logicalType, value string) change {
	return change{table, `{"n":` + value + `}`, []span.Column{{Name: "n", LogicalType: logicalType}}}
}

// changesOf returns the entry after an index.
func changesOf(after uint64, changes ...change) span.Span {
	var schemas span.Schemas
	var mutations []span.Mutation
	for _, c := range changes {
		schema := check.Must(span.NewSchema(c.table, c.columns, nil))
		schemas, mutations = schemas.With(schema), append(mutations, span.Put(c.table, nil, []byte(c.value)).WithSchema(schema.ID()))
	}
	s := spantest.Of(after, mutations)
	if after == 0 {
		s = check.Must(span.Decode(span.Position{}, s.To(), s.Bytes()))
	}
	return s.WithSchemas(schemas)
}

// contents returns the table's own columns, each with its type and its sorted values.
func contents(files bucket.Bucket) string {
	var parts []string
	for _, c := range latest(files).definition.columns {
		values := check.Must(texts(files, c.Name))
		for i := 0; c.Kind == column.Decimal && i < len(values); i++ {
			values[i] = column.FormatDecimal([]byte(values[i]), c.Scale)
		}
		slices.Sort(values)
		if !record.IsReserved(c.Name) {
			parts = append(parts, fmt.Sprintf("%s:%v%v", c.Name, c.Type, values))
		}
	}
	return strings.Join(parts, " ")
}

func TestAColumnTakesItsNewTypeAndKeepsItsHistory(t *testing.T) {
	for _, c := range []struct{ from, old, to, next, want string }{
		{"short", "-7", "integer", "70000", "n:integer[-7 70000]"},
		{"integer", "-7", "long", "5000000000", "n:long[-7 5000000000]"},
		{"long", "-7", "decimal(21,2)", `"0.5"`, "n:decimal(21,2)[-7.00 0.50]"},
		{"decimal(6,2)", `"-1.25"`, "decimal(12,4)", `"0.0001"`, "n:decimal(12,4)[-1.2500 0.0001]"},
		{"decimal(6,2)", `"-1.20"`, "decimal", `"3"`, "n:string[-1.20 3]"},
		{"integer", "-7", "string", `"x"`, "n:string[-7 x]"},
		{"float", "1.5", "double", "2", "n:double[4609434218613702656 4611686018427387904]"}, // as their bits
		{"string", `"x"`, "integer", "1", "n_before_2:string[x] n:integer[1]"},
		{"long", "5000000000", "integer", "1", "n_before_2:long[5000000000] n:integer[1]"},
		{"decimal(6,2)", `"1.25"`, "decimal(6,3)", `"1"`, "n_before_2:decimal(6,2)[1.25] n:decimal(6,3)[1.000]"},
		{"array<string>", `["x"]`, "boolean", "true", "n_before_2:array<string>[x] n:boolean[true]"},
	} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			files := newMemory()
			check.OK(t, open(t, files).Apply(t.Context(), "main", changesOf(0, typed("t", c.from, c.old), typed("t", c.from, "null"))))
			check.OK(t, open(t, files).Apply(t.Context(), "main", changesOf(1, typed("t", c.to, c.next))))
			check.Equal(t, contents(files), c.want)
			check.Equal(t, latest(files).rows, 3)
		})
	}
}

func TestOneEntryMayChangeATypeSeveralTimes(t *testing.T) {
	files := newMemory()
	s := open(t, files)
	check.OK(t, s.Apply(t.Context(), "main", changesOf(0, typed("t", "short", "1"), typed("t", "integer", "2"))))
	check.OK(t, s.Apply(t.Context(), "main", changesOf(1,
		typed("t", "integer", "3"), typed("t", "long", "4"), typed("t", "boolean", "true"), typed("t", "long", "5"))))
	check.Equal(t, contents(files), "n_before_2:long[1 2 3 4] n_before_2_2:boolean[true] n:long[5]")

	kept := latest(files)
	check.OK(t, s.deleteOrphans(t.Context()))
	check.Equal(t, len(dataFiles(files)), len(kept.files)+len(kept.tombstones))
}

func TestAColumnThatOthersHaveTooKeepsItsType(t *testing.T) {
	for name, other := range map[string]struct{ log, table string }{"a table": {"main", "u"}, "a log": {"second", "t"}} {
		t.Run(name, func(t *testing.T) {
			files := newMemory()
			s := open(t, files)
			check.OK(t, s.Apply(t.Context(), other.log, changesOf(0, typed(other.table, "integer", "null"))))
			at := latest(files).position("main").Index()
			err := s.Apply(t.Context(), "main", changesOf(at, typed("t", "integer", "1"), typed("t", "long", "2")))
			check.Error(t, err, "cannot become long: rows of another table or log have that column too")
			check.Equal(t, contents(files), "n:integer[]")
		})
	}
}

func TestATableWithoutTheColumnIsLeftAlone(t *testing.T) {
	files := newMemory()
	s := open(t, files)
	check.OK(t, s.Apply(t.Context(), "main", changesOf(0, typed("t", "integer", "1"), change{"u", `{"m":2}`, []span.Column{{Name: "m", LogicalType: "long"}}})))
	check.OK(t, s.Apply(t.Context(), "main", changesOf(1, typed("t", "long", "3"))))
	check.Equal(t, contents(files), "n:long[1 3] m:long[2]")
	check.Equal(t, len(latest(files).tombstones), 1)
}

func TestAnAppendOnlyTableIsNotRewritten(t *testing.T) {
	files := newMemory()
	s := open(t, files)
	check.OK(t, s.Apply(t.Context(), "main", changesOf(0, typed("t", "integer", "1"))))
	changed := *latest(files).definition.metadata
	changed.Configuration[appendOnly] = "true"
	commitAsOther(t, files, action{Metadata: &changed})
	check.Error(t, s.Apply(t.Context(), "main", changesOf(1, typed("t", "long", "2"))), appendOnly)
}

// withThreeFiles returns a table of three commits, and the entry that changes the type of its column.
func withThreeFiles(t *testing.T) (*memory, span.Span) {
	files := newMemory()
	s := open(t, files)
	for i := range uint64(3) {
		check.OK(t, s.Apply(t.Context(), "main", changesOf(i, typed("t", "integer", fmt.Sprint(i)))))
	}
	return files, changesOf(3, typed("t", "long", "3"))
}

func TestARewriteIsAllOrNothingWhereverItStops(t *testing.T) {
	const creates = 5 // three old files, one new one, and the commit
	for stop := range 2 * creates {
		files, next := withThreeFiles(t)
		count := 0
		crashing := open(t, hooked{files, func(_ string, create func() error) error {
			count++
			if count <= stop/2 {
				return create()
			}
			if stop%2 == 1 { // only the reply is lost
				check.OK(t, create())
			}
			return errors.New("crashed")
		}})
		check.Error(t, crashing.Apply(t.Context(), "main", next), "crashed")
		s := open(t, files)
		if check.Must(s.Position(t.Context(), "main")) == next.From() {
			check.Equal(t, contents(files), "n:integer[0 1 2]")
			check.OK(t, s.Apply(t.Context(), "main", next))
		}
		check.OK(t, s.deleteOrphans(t.Context()))
		check.Equal(t, contents(files), "n:long[0 1 2 3]")
		check.Equal(t, len(dataFiles(files)), 3+4)
	}
}

func TestARewriteGoesOnWhereItWasInterrupted(t *testing.T) {
	files, next := withThreeFiles(t)
	var interrupt context.CancelFunc
	s := open(t, hooked{files, func(_ string, create func() error) error {
		defer interrupt()
		return create()
	}})
	for try := 1; latest(files).position("main") != next.To(); try++ {
		ctx, cancel := context.WithCancel(t.Context())
		interrupt = cancel
		if err := s.Apply(ctx, "main", next); try > 100 {
			t.Fatalf("a hundred tries of one file each have not ended it: %v", err)
		}
		cancel()
	}
	check.Equal(t, contents(files), "n:long[0 1 2 3]")
}

// foreignFile returns the action for a file that has one row with no _log. Its value is null if it is empty.
func foreignFile(t *testing.T, files bucket.Bucket, value string) action {
	b := column.NewBatch(check.Must(column.ParseList("n:integer")))
	if row := b.AddRow(); value != "" {
		check.OK(t, b.Columns[0].SetText(row, []byte(value)))
	}
	file := check.Must(new(parquetfile.Writer).Write(b, b.Columns, nil))
	check.OK(t, files.Create(t.Context(), "part-0.parquet", file.Data))
	return action{Add: &add{Path: "part-0.parquet", Size: int64(len(file.Data))}}
}

func TestAFileThatComesDuringARewriteIsNotMissed(t *testing.T) {
	apply := func(value string) (*memory, error) {
		files, next := withThreeFiles(t)
		isFirst := true
		return files, open(t, hooked{files, func(name string, create func() error) error {
			if isCommit(name) && isFirst {
				isFirst = false
				commitAsOther(t, files, foreignFile(t, files, value))
			}
			return create()
		}}).Apply(t.Context(), "main", next)
	}
	files, err := apply("9")
	check.Error(t, err, "rows of another table or log")
	check.Equal(t, contents(files), "n:integer[0 1 2 9]")

	files, err = apply("")
	check.OK(t, err)
	check.Equal(t, latest(files).tombstones["part-0.parquet"] != nil, true)
	check.Error(t, open(t, files).CheckReseed(t.Context(), "main"), "rows that LogPlayer did not write")
}

func TestStatisticsFollowTheirColumns(t *testing.T) {
	fields := check.Must(column.ParseList("a:integer,a:long,b:integer,b:string,c:boolean,d:boolean"))
	changes := []parquetfile.Change{{From: fields[0], To: fields[1]}, {From: fields[2], To: fields[3]}, {From: fields[4], To: fields[5]}}
	check.Equal(t,
		alteredStatistics(`{"numRecords":2,"minValues":{"a":9,"b":9,"c":false},"maxValues":{"a":10,"b":10,"c":true},"nullCount":{"b":0,"c":0}}`, changes),
		`{"numRecords":2,"minValues":{"a":9,"d":false},"maxValues":{"a":10,"d":true},"nullCount":{"b":0,"d":0}}`)
}
