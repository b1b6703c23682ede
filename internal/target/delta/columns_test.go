package delta

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

// rowOf returns the entry after an index. It has one row of a table with the columns.
func rowOf(after uint64, value string, columns ...span.Column) span.Span {
	schema := check.Must(span.NewSchema("t", columns, nil))
	s := spantest.Of(after, []span.Mutation{span.Put("t", nil, []byte(value)).WithSchema(schema.ID())})
	if after == 0 {
		s = check.Must(span.Decode(span.Position{}, s.To(), s.Bytes()))
	}
	return s.WithSchemas(span.Schemas{}.With(schema))
}

// namesAsValues returns a source's row in which each column has its own name as its value.
func namesAsValues(after uint64, names ...string) span.Span {
	var columns []span.Column
	values := map[string]string{}
	for _, name := range names {
		columns, values[name] = append(columns, span.Column{Name: name, PostgresType: "text"}), name
	}
	return rowOf(after, string(mustMarshal(values)), columns...)
}

// theirs makes a table as another engine would.
func theirs(t *testing.T, columns string) *memory {
	files, d := newMemory(), newDefinition()
	m := *d.metadata
	m.Configuration, m.SchemaString = nil, string(encodeType(column.StructOf(check.Must(column.ParseList(columns))...), nil))
	commitAsOther(t, files, action{Protocol: d.protocol}, action{Metadata: &m})
	return files
}

// fieldsByColumn returns the one field that has filled each column, for rows from namesAsValues.
func fieldsByColumn(t *testing.T, files *memory) map[string]string {
	t.Helper()
	fields := map[string]string{}
	for _, c := range latest(files).definition.columns {
		if values := check.Must(texts(files, c.Name)); !record.IsReserved(c.Name) {
			check.Equal(t, values[0], values[len(values)-1])
			fields[c.Name] = values[0]
		}
	}
	return fields
}

func TestASourcesColumnsArriveUnderNamesThatStay(t *testing.T) {
	files := newMemory()
	for index, names := range [][]string{
		{"_time", "Code", "code", "_OP", "_rescued", "Late", "a b", "a=b", "a_b"},
		{"a_b", "a=b", "a b", "Late", "code", "Code", "_time"},
		{"late", "_time_2", "CODE", "Code", "code", "_time", "Late"},
		{"Code"},
	} {
		check.OK(t, open(t, files).Apply(t.Context(), "main", namesAsValues(uint64(index), names...)))
	}
	want := map[string]string{
		"_time_2": "_time", "_OP_2": "_OP", "_rescued_2": "_rescued", "_time_2_2": "_time_2",
		"code": "code", "Code_2": "Code", "CODE_3": "CODE", "Late": "Late", "late_2": "late",
		"a_b": "a_b", "a_b_2": "a=b", "a_b_3": "a b",
	}
	check.Equal(t, fieldsByColumn(t, files), want)
	check.Equal(t, check.Must(texts(files, "_op")), []string{"put", "put", "put", "put"})

	var all []string
	for _, field := range want {
		all = append(all, field)
	}
	s := open(t, files)
	check.OK(t, s.Empty(t.Context(), "main", span.Move(spantest.At(4), spantest.At(1))))
	check.OK(t, s.Apply(t.Context(), "main", namesAsValues(1, all...)))
	check.Equal(t, fieldsByColumn(t, files), want)
}

func TestAColumnThatTheTableHasKeepsItsName(t *testing.T) {
	files := newMemory()
	made := check.Must(newDefinition().withColumns([]column.Field{{Name: "US Gross", Type: column.Type{Kind: column.String}}}))
	commitAsOther(t, files, made.changesSince(nil)...)
	check.OK(t, open(t, files).Apply(t.Context(), "main", namesAsValues(0, "US Gross", "US Net")))
	check.Equal(t, fieldsByColumn(t, files), map[string]string{"US Gross": "US Gross", "US_Net": "US Net"})
}

func TestAnotherEnginesColumnIsNotLeftEmptyForItsCase(t *testing.T) {
	files := theirs(t, "ID:string")
	s := open(t, files)
	check.Error(t, s.Apply(t.Context(), "main", namesAsValues(0, "id")), `column "id" is "ID" in the table`)
	check.OK(t, s.Apply(t.Context(), "main", namesAsValues(0, "id", "ID")))
	check.Equal(t, fieldsByColumn(t, files), map[string]string{"ID": "ID", "id_2": "id"})
}

func TestAUnitIsNoPartOfTheDeltaTable(t *testing.T) {
	files := newMemory()
	s := open(t, files)
	check.OK(t, s.Apply(t.Context(), "main", rowOf(0, `{"at":"1970-01-01T00:00:01Z"}`, span.Column{Name: "at", Type: "timestamp"})))
	check.OK(t, s.Apply(t.Context(), "main", rowOf(1, `{"at":2000,"day":3}`, span.Column{Name: "at", Type: "timestamp(ms)"}, span.Column{Name: "day", Type: "date(days)"})))
	check.Equal(t, check.Must(texts(files, "at")), []string{"1000000", "2000000"})
	check.Equal(t, strings.Contains(latest(files).definition.SchemaString, "("), false)
}

func TestAMismatchNamesTheRemedyThatFixesIt(t *testing.T) {
	integer, text := span.Column{Name: "n", PostgresType: "bigint"}, span.Column{Name: "n", PostgresType: "text"}
	remedy := func(s *Store, next span.Span) string {
		t.Helper()
		_, rejection, err := (&apply.Committer{Store: s, Log: "main"}).Commit(t.Context(), []span.Span{next})
		check.OK(t, err)
		check.Contains(t, rejection.Reason, `column "n" is long in the table, and cannot become string`)
		return rejection.Remedy
	}

	s := open(t, newMemory())
	check.OK(t, s.Apply(t.Context(), "main", rowOf(0, `{"n":1}`, integer)))
	check.Contains(t, remedy(s, changesOf(1, change{"other", `{"n":"x"}`, []span.Column{{Name: "n", Type: "string"}}})), "a new table")
	check.Contains(t, remedy(s, changesOf(1, change{"other", `{"n":"x"}`, []span.Column{text}})), "logplayer target reseed "+connector.TargetName)
	check.OK(t, s.CheckReseed(t.Context(), "main"))
	check.OK(t, s.Empty(t.Context(), "main", span.Move(spantest.At(1), spantest.At(1))))
	check.OK(t, s.Apply(t.Context(), "main", rowOf(1, `{"n":"x"}`, text)))

	// Another engine's table keeps its columns, so a reseed would empty it for nothing.
	files := theirs(t, "n:long")
	s = open(t, files)
	check.OK(t, s.Apply(t.Context(), "main", rowOf(0, `{"n":1}`, integer)))
	check.Contains(t, remedy(s, rowOf(1, `{"n":"x"}`, text)), "with the engine that made it")
	check.Error(t, s.CheckReseed(t.Context(), "main"), "would keep its columns")
	changed := *latest(files).definition.metadata
	changed.SchemaString = strings.Replace(changed.SchemaString, `"long"`, `"string"`, 1)
	commitAsOther(t, files, action{Metadata: &changed})
	check.OK(t, s.CheckReseed(t.Context(), "main"))
	check.OK(t, s.Apply(t.Context(), "main", rowOf(1, `{"n":"x"}`, text)))
}

// Allocations stand in for time, since folding a name with capitals allocates, as does reading a column's metadata.
func TestTheCostOfATableGrowsWithItsColumns(t *testing.T) {
	allocations := func(columns int) float64 {
		var names []string
		for i := range columns {
			names = append(names, fmt.Sprint("Column", i))
		}
		row := namesAsValues(0, names...)
		return testing.AllocsPerRun(1, func() {
			files := newMemory()
			check.OK(t, open(t, files).Apply(t.Context(), "main", row))
			data := check.Must(files.Get(t.Context(), dataFiles(files)[0].Name))
			check.Must(parquetfile.Merge([][]byte{data, data}))
		})
	}
	if few, many := allocations(160), allocations(1600); many > 12*few {
		t.Errorf("160 columns take %.0f allocations, and ten times as many take %.0f", few, many)
	}
}
