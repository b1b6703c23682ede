package kafkalog

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/wire"
	"github.com/logplayer/logplayer/span"
)

// An entry is a record with no key. Its value is a protobuf Entry with no index or timeline, and its
// one header has the number of schemas that the log had by then, so that a reader knows when to look
// for more.
const (
	formatHeader = "logplayer.v1"
	timeBytes    = 9
	// recordOverhead is more than a record and its batch add to a transaction.
	recordOverhead = 1 << 10
)

func encodeEntry(topic string, t span.Transaction, unixNano int64, headers []kgo.RecordHeader) *kgo.Record {
	value := wire.AppendFixed64(make([]byte, 0, timeBytes+len(t.Bytes())), wire.EntryTime, uint64(unixNano))
	return &kgo.Record{Topic: topic, Value: append(value, t.Bytes()...), Headers: headers}
}

func headersFor(schemas int) []kgo.RecordHeader {
	return []kgo.RecordHeader{{Key: formatHeader, Value: binary.AppendUvarint(nil, uint64(schemas))}}
}

// appendEntry adds a record to the entries of a span.
func appendEntry(entries []byte, r *kgo.Record) (_ []byte, schemas int, err error) {
	if len(r.Headers) == 0 || r.Headers[0].Key != formatHeader || len(r.Value) < timeBytes || wire.Tag(r.Value[0]) != wire.EntryTime {
		return entries, 0, errors.New("it was written by another program, or by a later release")
	}
	count, _ := binary.Uvarint(r.Headers[0].Value)
	unixNano := int64(binary.LittleEndian.Uint64(r.Value[1:]))
	return wire.AppendEntry(entries, uint64(r.Offset)+1, uint64(r.LeaderEpoch), unixNano, r.Value[timeBytes:]), int(count), nil
}
