package partition

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/wal"
)

const (
	// BatchOverhead is how much a topic's max.message.bytes must exceed the size of the largest entry.
	BatchOverhead = 1 << 10
	// frameBytes is the part of that which is kept for the batch's own fields and those of its last record.
	frameBytes = 256
	// entryBytes is at least what a record adds to a transaction.
	entryBytes = 64
)

// A Batch is what Kafka appends whole or not at all: any entries, and then one record of notes.
type Batch struct {
	// Offset is where its first record must land.
	Offset int64

	entries     []entry
	notes       []byte
	back        int64
	isLast      bool
	size        int
	ticket      wal.Ticket // of the appends that are committed with it
	writer      uint64
	entryBefore int64
	// sent is how many records its writer has sent before it.
	sent int64
	// NeedsSave means that readers need its notes, and so must find them saved before anything more is acknowledged.
	NeedsSave bool
}

type entry struct {
	mutations []byte
	unixNano  int64
	schemas   int
}

// End returns the offset after its last record.
func (b *Batch) End() int64 { return b.Offset + int64(len(b.entries)) + 1 }

// A Producer is an id that a broker has given out. With it, the broker answers a batch that is sent again with the offset
// of its first copy. That only keeps a term going through a lost answer: a second copy would not count.
type Producer struct {
	ID    int64
	Epoch int16
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// These are offsets in Kafka's record batch.
const (
	lengthAt, afterLength     = 8, 12
	checksumAt, afterChecksum = 17, 21
)

// Encode appends Kafka's form of the batch, which counts only if it lands under the leader epoch.
func (b *Batch) Encode(into []byte, leaderEpoch int32, p Producer, now time.Time) []byte {
	head := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now.UnixMilli(), MaxTimestamp: now.UnixMilli(),
		ProducerID: p.ID, ProducerEpoch: p.Epoch, FirstSequence: int32(b.sent & math.MaxInt32),
		NumRecords: int32(len(b.entries) + 1), LastOffsetDelta: int32(len(b.entries)),
	}
	start, out := len(into), head.AppendTo(slices.Grow(into, b.size+frameBytes))
	var scratch [7 * binary.MaxVarintLen64]byte
	var when [timeBytes]byte
	for i, e := range b.entries {
		header := appendVarints(scratch[:0], uint64(b.Offset)+uint64(i), uint64(leaderEpoch), uint64(e.schemas))
		out = appendRecord(out, i, entryHeader, header, wire.AppendFixed64(when[:0], wire.EntryTime, uint64(e.unixNano)), e.mutations)
	}
	var isLast uint64
	if b.isLast {
		isLast = 1
	}
	header := appendVarints(scratch[:0], uint64(b.End()-1), uint64(leaderEpoch), b.writer, uint64(b.back), isLast, uint64(len(b.entries)), uint64(b.entryBefore))
	out = appendRecord(out, len(b.entries), notesHeader, header, nil, b.notes)

	batch := out[start:]
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-afterLength))
	binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[afterChecksum:], castagnoli))
	return out
}

// appendRecord appends a record with no key and one header. Its value comes in two parts, so that it is copied only once.
func appendRecord(b []byte, offsetDelta int, headerKey string, header, valueStart, valueRest []byte) []byte {
	var headBuffer, tailBuffer [96]byte
	const noKey = -1
	head := append(headBuffer[:0], 0, 0) // no attributes, and the batch's time
	head = binary.AppendVarint(binary.AppendVarint(head, int64(offsetDelta)), noKey)
	head = append(binary.AppendVarint(head, int64(len(valueStart)+len(valueRest))), valueStart...)
	tail := binary.AppendVarint(tailBuffer[:0], 1)
	tail = append(binary.AppendVarint(tail, int64(len(headerKey))), headerKey...)
	tail = append(binary.AppendVarint(tail, int64(len(header))), header...)
	b = binary.AppendVarint(b, int64(len(head)+len(valueRest)+len(tail)))
	return append(append(append(b, head...), valueRest...), tail...)
}
