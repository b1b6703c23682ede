package kafka

import (
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// batchBytes bounds memory, since Debezium's format can make a span thirty times as large.
	batchBytes = 2 << 20
	// recordBytes is about what a kgo.Record takes.
	recordBytes = 200
)

// A batch is records that are sent together. Its memory serves the next batch.
type batch struct {
	records []kgo.Record
	headers []kgo.RecordHeader
	// bytes has what the records do not share with their span. Growing it leaves earlier records as they are.
	bytes []byte
	size  int
}

func (b *batch) reset() {
	clear(b.records)
	clear(b.headers)
	if cap(b.bytes) > 2*batchBytes {
		b.bytes = nil
	}
	*b = batch{records: b.records[:0], headers: b.headers[:0], bytes: b.bytes[:0]}
}

// keep takes the result of appending to bytes, and returns what was appended.
func (b *batch) keep(grown []byte) []byte {
	start := len(b.bytes)
	b.bytes = grown
	return grown[start:len(grown):len(grown)]
}

// withHeaders returns a copy of the headers, without those that have no value.
func (b *batch) withHeaders(headers ...kgo.RecordHeader) []kgo.RecordHeader {
	start := len(b.headers)
	for _, h := range headers {
		if len(h.Value) > 0 {
			b.headers = append(b.headers, h)
		}
	}
	return b.headers[start:len(b.headers):len(b.headers)]
}
