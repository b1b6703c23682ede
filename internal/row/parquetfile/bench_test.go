package parquetfile

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

const benchRows = 20_000

// wideBatch has rows of 60 numbers. Half of the columns have few distinct values.
func wideBatch() *column.Batch {
	var list []string
	for i := range 15 {
		list = append(list, fmt.Sprintf("count%d:long,level%[1]d:double,code%[1]d:integer,ratio%[1]d:float", i))
	}
	return batchOf(strings.Join(list, ","), func(r *rand.Rand) map[string]any {
		row := map[string]any{}
		for i := range 15 {
			row[fmt.Sprint("count", i)], row[fmt.Sprint("level", i)] = r.IntN(1_000_000), r.Float64()
			row[fmt.Sprint("code", i)], row[fmt.Sprint("ratio", i)] = r.IntN(100), float64(r.IntN(1000))/8
		}
		return row
	})
}

// nestedBatch has orders, each with a customer, some items and some labels.
func nestedBatch() *column.Batch {
	const list = "id:string,status:string,customer:struct<id:long,name:string,city:string>," +
		"items:array<struct<sku:string,quantity:integer,price:double>>,labels:map<string,string>"
	return batchOf(list, func(r *rand.Rand) map[string]any {
		var items []any
		for range 1 + r.IntN(6) {
			items = append(items, map[string]any{"sku": fmt.Sprint("sku-", r.IntN(5000)), "quantity": r.IntN(9), "price": float64(r.IntN(9999)) / 100})
		}
		return map[string]any{
			"id": fmt.Sprintf("%032x", r.Uint64()), "status": fmt.Sprint("STATUS_", r.IntN(4)), "items": items,
			"customer": map[string]any{"id": r.IntN(100_000), "name": fmt.Sprint("name ", r.IntN(100_000)), "city": fmt.Sprint("city ", r.IntN(50))},
			"labels":   map[string]any{"channel": fmt.Sprint("web", r.IntN(3)), "region": fmt.Sprint("eu-", r.IntN(8))},
		}
	})
}

func batchOf(list string, newRow func(*rand.Rand) map[string]any) *column.Batch {
	fields := check.Must(column.ParseList(list))
	batch := column.NewBatch(fields)
	decoder := check.Must(record.Format{Fields: fields}.NewDecoder(batch))
	r := rand.New(rand.NewPCG(1, 2))
	for range benchRows {
		if err := decoder.Decode(check.Must(json.Marshal(newRow(r))), batch.AddRow()); err != nil {
			panic(err)
		}
	}
	return batch
}

var benchShapes = map[string]func() *column.Batch{"wide": wideBatch, "nested": nestedBatch}

func BenchmarkWrite(b *testing.B) {
	for name, newBatch := range benchShapes {
		b.Run(name, func(b *testing.B) {
			batch := newBatch()
			var w Writer
			var f File
			for b.Loop() {
				f = check.Must(w.Write(batch, batch.Columns, nil))
			}
			b.ReportMetric(float64(len(f.Data)), "file-bytes")
		})
	}
}

func BenchmarkMerge(b *testing.B) {
	for name, newBatch := range benchShapes {
		b.Run(name, func(b *testing.B) {
			batch := newBatch()
			files := slices.Repeat([][]byte{check.Must(new(Writer).Write(batch, batch.Columns, nil)).Data}, 4)
			for b.Loop() {
				check.Must(Merge(files))
			}
		})
	}
}
