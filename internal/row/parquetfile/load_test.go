package parquetfile

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func loadAll(data []byte, list string, skips func(uint32) bool) (*column.Batch, error) {
	batch := column.NewBatch(check.Must(column.ParseList(list)))
	_, err := Load{Batch: batch, Columns: column.ByName(batch.Columns), Skips: skips, Added: func(int) error { return nil }}.From(InMemory(data))
	return batch, err
}

func TestLoadedRowsAreThoseThatWereWritten(t *testing.T) {
	batch, all := fill(t, 2*pageLevels+5)
	ours := check.Must(new(Writer).Write(batch, batch.Columns, nil)).Data
	table := check.Must(pqarrow.ReadTable(t.Context(), bytes.NewReader(ours), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
	var theirs bytes.Buffer
	check.OK(t, pqarrow.WriteTable(table, &theirs, 1000, nil, pqarrow.DefaultWriterProps()))
	skips := func(row uint32) bool { return row%3 == 0 || 2000 <= row && row < 3000 }
	var want []string
	for row, text := range all {
		if !skips(uint32(row)) {
			want = append(want, text)
		}
	}
	for _, data := range [][]byte{ours, theirs.Bytes()} {
		loaded := check.Must(loadAll(data, columns, skips))
		readBack(t, check.Must(new(Writer).Write(loaded, loaded.Columns, nil)), want)
	}
}

func TestOtherEnginesFormsOfAValueAreLoadedAlike(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "small", Type: &arrow.Decimal128Type{Precision: 5, Scale: 2}}, {Name: "large", Type: &arrow.Decimal128Type{Precision: 20, Scale: 2}},
		{Name: "millis", Type: arrow.FixedWidthTypes.Timestamp_ms}, {Name: "nanos", Type: arrow.FixedWidthTypes.Timestamp_ns},
		{Name: "n", Type: arrow.PrimitiveTypes.Int32},
	}, nil)
	const row = `[{"small":"-1.25","large":"-123456789012345678.90","millis":"1969-07-20T20:17:40.5Z","nanos":"2026-01-31T09:30:00.000001Z","n":-7}]`
	for _, asInteger := range []bool{false, true} {
		records, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(row))
		check.OK(t, err)
		var data bytes.Buffer
		check.OK(t, pqarrow.WriteTable(array.NewTableFromRecords(schema, []arrow.RecordBatch{records}), &data, 10,
			parquet.NewWriterProperties(parquet.WithStoreDecimalAsInteger(asInteger)), pqarrow.NewArrowWriterProperties(pqarrow.WithDeprecatedInt96Timestamps(asInteger))))
		batch := check.Must(loadAll(data.Bytes(), "small:decimal(7,3),large:decimal(20,2),millis:timestamp,nanos:timestamp,n:long", nil))
		var got []string
		for _, v := range batch.Columns {
			got = append(got, v.Text(0))
		}
		check.Equal(t, got, []string{"-1.250", "-123456789012345678.90", "1969-07-20T20:17:40.500000Z", "2026-01-31T09:30:00.000001Z", "-7"})
		_, err = loadAll(data.Bytes(), "millis:string", nil)
		check.Error(t, err, "column millis", "which a string is not")
	}
}

func TestLoadingADamagedFileDoesNotCrash(t *testing.T) {
	batch, _ := fill(t, 20)
	data, failures := check.Must(new(Writer).Write(batch, batch.Columns, nil)).Data, 0
	for i := range data {
		data[i] ^= 0x55
		if _, err := loadAll(data, columns, nil); err != nil {
			failures++
		}
		data[i] ^= 0x55
	}
	check.Equal(t, failures > len(data)/4, true)
}
