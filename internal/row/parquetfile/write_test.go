package parquetfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

const columns = "id:long not null,flag:boolean,few:integer,late:long,word:string,text:string,none:string,ratio:double," +
	"in:struct<a:integer,b:array<array<string>>>,items:array<struct<n:long not null,s:string>>,labels:map<string,integer>"

// invent returns a row as it is written, and as Arrow shows it. The values of "late" and "text"
// repeat at first, and then stop repeating.
func invent(r *rand.Rand, row int) (written, shown map[string]any) {
	maybe := func(v any) any { return []any{v, v, v, nil}[r.IntN(4)] }
	some := func(item func() any) any {
		items := []any{}
		for range r.IntN(4) {
			items = append(items, item())
		}
		return maybe(items)
	}
	word := func() any { return maybe(strings.Repeat("a\x00", 10)[:r.IntN(20)]) }
	drifting := map[bool]int{true: row, false: row % 7}[row > pageLevels]
	written = map[string]any{
		"id": row, "flag": maybe(r.IntN(2) == 0), "few": r.IntN(3) - 1, "late": maybe(drifting), "word": word(),
		"text": fmt.Sprint("a text that is hashed ", drifting), "none": nil, "ratio": maybe(float64(r.IntN(100)) / 4),
		"in":    maybe(map[string]any{"a": maybe(row), "b": some(func() any { return some(word) })}),
		"items": some(func() any { return maybe(map[string]any{"n": r.IntN(1000), "s": word()}) }), "labels": nil,
	}
	shown = maps.Clone(written)
	if row%3 > 0 {
		written["labels"] = json.RawMessage(fmt.Sprintf(`{"k":0,"j":null,"k":%d}`, row))
		shown["labels"] = []map[string]any{{"key": "j", "value": nil}, {"key": "k", "value": row}}
	}
	return written, shown
}

func fill(t *testing.T, rows int) (batch *column.Batch, want []string) {
	batch = column.NewBatch(check.Must(column.ParseList(columns)))
	decoder := check.Must(record.Format{Fields: check.Must(column.ParseList(columns))}.NewDecoder(batch))
	r := rand.New(rand.NewPCG(1, uint64(rows)))
	for row := range rows {
		written, shown := invent(r, row)
		check.OK(t, decoder.Decode(check.Must(json.Marshal(written)), batch.AddRow()))
		want = append(want, string(check.Must(json.Marshal(shown))))
	}
	return batch, want
}

// readBack uses nothing of this package.
func readBack(t *testing.T, f File, want []string) {
	t.Helper()
	table := check.Must(pqarrow.ReadTable(t.Context(), bytes.NewReader(f.Data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
	var lines bytes.Buffer
	for reader := array.NewTableReader(table, -1); reader.Next(); {
		check.OK(t, array.RecordToJSON(reader.RecordBatch(), &lines))
	}
	check.Equal(t, []int{f.Rows, int(table.NumRows())}, []int{len(want), len(want)})
	for row, decoder := 0, json.NewDecoder(&lines); row < len(want); row++ {
		var got any
		check.OK(t, decoder.Decode(&got))
		check.Equal(t, string(check.Must(json.Marshal(got))), want[row])
	}
}

func TestArrowReadsWhatIsWrittenAndMerged(t *testing.T) {
	var w Writer
	var files [][]byte
	var all []string
	for _, rows := range []int{1, 2*pageLevels + 5, 7, 9, 1} {
		batch, want := fill(t, rows)
		f := check.Must(w.Write(batch, batch.Columns, nil))
		readBack(t, f, want)
		files, all = append(files, slices.Clone(f.Data)), append(all, want...)
	}
	readBack(t, check.Must(Merge(files)), all)
}

func TestSomeRowsOfABatch(t *testing.T) {
	batch, all := fill(t, 300)
	for _, rows := range [][]int32{{299}, {5, 6, 7, 8}, {0, 2, 3, 100, 299}} {
		var want []string
		for _, row := range rows {
			want = append(want, all[row])
		}
		readBack(t, check.Must(new(Writer).Write(batch, batch.Columns, rows)), want)
	}
}

func TestADictionaryLastsWhileValuesRepeatAndBoundsCoverBothSides(t *testing.T) {
	const rows = 2*pageLevels + 5
	batch, _ := fill(t, rows)
	f := check.Must(new(Writer).Write(batch, batch.Columns, nil))
	footer := check.Must(file.NewParquetReader(bytes.NewReader(f.Data))).MetaData()
	for name, want := range map[string]struct {
		indexed, plain bool
		min, max       any
	}{
		"id": {false, true, int64(0), int64(rows - 1)}, "few": {true, false, int64(-1), int64(1)},
		"text": {true, true, []byte("a text that is hashed 0"), []byte("a text that is hashed 9999")},
	} {
		i := footer.Schema.ColumnIndexByName(name)
		chunk, pages := check.Must(footer.RowGroup(0).ColumnChunk(i)), map[parquet.Encoding]bool{}
		for _, s := range chunk.EncodingStats() {
			pages[s.Encoding] = pages[s.Encoding] || s.PageType.String() == "DATA_PAGE"
		}
		check.Equal(t, []bool{pages[parquet.Encodings.RLEDict], pages[parquet.Encodings.Plain]}, []bool{want.indexed, want.plain})
		e, stats := f.Stats[i], check.Must(chunk.Statistics())
		check.Equal(t, []any{e.Min, e.Max, e.Values}, []any{want.min, want.max, rows})
		check.Equal(t, [][]byte{stats.EncodeMin(), stats.EncodeMax()}, [][]byte{e.bound(want.min, 0), e.bound(want.max, 0)})
	}
}

func TestAFullDictionaryGivesWayToPlainPages(t *testing.T) {
	for _, format := range []string{"%d", "%060d"} { // too many entries, and too many bytes
		batch, want := texts(2*maxEntries+100, func(row int) string { return fmt.Sprintf(format, row/2) })
		readBack(t, check.Must(new(Writer).Write(batch, batch.Columns, nil)), want)
	}
}

func TestIndexesOfEveryWidth(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for distinct := 1; distinct < 1<<12; distinct *= 2 {
		batch, want := column.NewBatch([]column.Field{{Name: "n", Type: column.Type{Kind: column.Long}}}), []string(nil)
		for range 2*distinct + 101 {
			n := r.Int64N(int64(distinct))
			check.OK(t, batch.Columns[0].SetInteger(batch.AddRow(), n))
			want = append(want, fmt.Sprintf(`{"n":%d}`, n))
		}
		readBack(t, check.Must(new(Writer).Write(batch, batch.Columns, nil)), want)
	}
}

func texts(rows int, value func(row int) string) (batch *column.Batch, want []string) {
	batch = column.NewBatch([]column.Field{{Name: "s", Type: column.Type{Kind: column.String}}})
	batch.Columns[0].Implicit = true
	for row := range rows {
		batch.Columns[0].SetBytes(batch.AddRow(), []byte(value(row)))
		want = append(want, fmt.Sprintf(`{"s":%q}`, value(row)))
	}
	return batch, want
}

func TestAFileOfSomeRowsIsTheSameInABatchOfAnySize(t *testing.T) {
	var sizes []int
	for _, rows := range []int{10, 20_000} {
		batch, _ := texts(rows, func(row int) string { return strings.Repeat(fmt.Sprint(row%2), 200) })
		sizes = append(sizes, len(check.Must(new(Writer).Write(batch, batch.Columns, []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9})).Data))
	}
	check.Equal(t, sizes[1], sizes[0])
}

func TestLongValuesAreCutIntoSmallPages(t *testing.T) {
	batch, want := texts(300, func(row int) string { return strings.Repeat(fmt.Sprint(row%10), 30*row) })
	f := check.Must(new(Writer).Write(batch, batch.Columns, nil))
	readBack(t, f, want)
	readBack(t, check.Must(Merge([][]byte{f.Data, f.Data})), slices.Concat(want, want))
	pages, count := check.Must(check.Must(file.NewParquetReader(bytes.NewReader(f.Data))).RowGroup(0).GetColumnPageReader(0)), 0
	for ; pages.Next(); count++ {
		check.Equal(t, len(pages.Page().Data()) < 2*pageBytes, true)
	}
	check.Equal(t, count > 4, true)
}

func TestARepeatedLongValueIsHeldOnceWhenItIsRead(t *testing.T) {
	const size = 10_000
	batch, want := texts(500, func(row int) string { return strings.Repeat(fmt.Sprint(row%2), size) })
	f := check.Must(new(Writer).Write(batch, batch.Columns, nil))
	merged := check.Must(Merge([][]byte{f.Data, f.Data}))
	readBack(t, merged, slices.Concat(want, want))
	var held column.Leaf
	check.OK(t, check.Must(newReader(merged.Data)).readColumn(0, func(part column.Leaf) error {
		held.Append(&part)
		return nil
	}))
	check.Equal(t, []int{len(held.Data), held.Size()}, []int{2 * size, 1000 * size})
}

func TestAnEmptyStringIsABound(t *testing.T) {
	batch, _ := texts(3, func(row int) string { return strings.Repeat("a", row) })
	f := check.Must(new(Writer).Write(batch, batch.Columns, nil))
	stats := check.Must(file.NewParquetReader(bytes.NewReader(f.Data))).MetaData().RowGroups[0].Columns[0].MetaData.Statistics
	check.Equal(t, []any{stats.IsSetMinValue(), string(stats.MinValue), string(stats.MaxValue)}, []any{true, "", "aa"})
}
