package record_test

import (
	"math/rand/v2"
	"testing"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func BenchmarkDecodeJSON(b *testing.B) {
	format := jsonFormat("id:long,at:timestamp,name:string,price:decimal(10,2),score:double,ok:boolean,tags:array<string>,who:struct<age:integer,city:string>")
	benchmarkDecode(b, format, []byte(`{"id":123456789,"at":"2026-01-31T09:30:00.123Z","name":"A name of some length","price":19.99,`+
		`"score":0.731,"ok":true,"tags":["a","bb","ccc"],"who":{"age":41,"city":"Lisbon"}}`))
}

func BenchmarkDecodeProtobuf(b *testing.B) {
	benchmarkDecode(b, allFormat, generate(rand.New(rand.NewPCG(1, 2)), all))
}

func benchmarkDecode(b *testing.B, format record.Format, value []byte) {
	batch := column.NewBatch(format.Columns())
	decoder := check.Must(format.NewDecoder(batch))
	b.SetBytes(int64(len(value)))
	for b.Loop() {
		if batch.Len() == 256 {
			batch.Reset()
		}
		if err := decoder.Decode(value, batch.AddRow()); err != nil {
			b.Fatal(err)
		}
	}
}
