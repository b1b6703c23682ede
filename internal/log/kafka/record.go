package kafka

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/span"
)

// An entry is a record with no key. Its value is a protobuf Entry with no index or timeline, and its
// one header says how far the state topic had come.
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

// A header records how far the state topic had come when an entry was written.
type header struct {
	// schemas is how many schemas had been added to the log by then, so that a reader knows when to look for more.
	schemas int
	// revision is the state's revision as of the entry's transaction. Only the last entry of a transaction may have
	// one.
	revision uint64
}

func (h header) encode() []kgo.RecordHeader {
	value := binary.AppendUvarint(nil, uint64(h.schemas))
	if h.revision > 0 {
		value = binary.AppendUvarint(value, h.revision)
	}
	return []kgo.RecordHeader{{Key: formatHeader, Value: value}}
}

// headerOf decodes a record's header. It fails if the record is not an entry.
func headerOf(r *kgo.Record) (header, error) {
	if len(r.Headers) == 0 || r.Headers[0].Key != formatHeader || len(r.Value) < timeBytes || wire.Tag(r.Value[0]) != wire.EntryTime {
		return header{}, errors.New("it was written by another program, or by a later release")
	}
	value := r.Headers[0].Value
	schemas, size := binary.Uvarint(value)
	revision, _ := binary.Uvarint(value[max(size, 0):])
	return header{int(schemas), revision}, nil
}

// appendEntry adds a record to the entries of a span.
func appendEntry(entries []byte, r *kgo.Record) (_ []byte, schemas int, err error) {
	h, err := headerOf(r)
	if err != nil {
		return entries, 0, err
	}
	unixNano := int64(binary.LittleEndian.Uint64(r.Value[1:]))
	return wire.AppendEntry(entries, uint64(r.Offset)+1, uint64(r.LeaderEpoch), unixNano, r.Value[timeBytes:]), h.schemas, nil
}
