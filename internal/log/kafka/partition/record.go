// Package partition is how a log lies in a Kafka partition that any daemon can append to. It does no I/O, and
// tla/spec/KafkaLog.tla specifies it.
//
// Kafka has no conditional append, so the condition is checked by whoever reads. Each record names the offset and the
// leader epoch at which its writer expects it to land, and it counts only if it has landed there. A writer expects the
// place right after all that it has read, so a record that counts was written with knowledge of every record before it.
package partition

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/wire"
)

// A record has one header. Its key says what the record is, and its value is varints.
const (
	// firstEntryHeader marks an entry of format 1, which counts if its Kafka transaction was committed.
	firstEntryHeader = "logplayer.v1"
	entryHeader      = "logplayer.v2"
	notesHeader      = "logplayer.v2.notes"
)

// timeBytes is the size of the field with which an entry's value begins.
const timeBytes = 9

// A Kind is what a record means to the log.
type Kind int

// The kinds.
const (
	// Misplaced is a record that has not landed where its writer expected. It was never acknowledged, and is a hole.
	Misplaced Kind = iota
	Entry
	// Notes ends each batch, and holds changes of the log's notes. To a reader of entries it is a hole.
	Notes
)

// A Record is a Kafka record as the log reads it.
type Record struct {
	Kind Kind
	// UnixNano, Mutations and Schemas are an entry's. Schemas is how many had been added to the log by then, so that
	// a reader knows when to look for more.
	UnixNano  int64
	Mutations []byte
	Schemas   int

	// BatchOffset is where the batch of a record of notes begins, and EntryBefore is the index of the log's last entry
	// before that, or a higher one.
	BatchOffset, EntryBefore int64

	// writer tells apart two terms that expect the same place.
	writer uint64
	// notes is a piece of an append's encoded notes, which take effect with the last piece. The first is so many
	// offsets back.
	notes        []byte
	offset, back int64
	isLast       bool
}

// lastEntry returns the index of the log's last entry as of a record of notes.
func (r Record) lastEntry() int64 {
	if r.BatchOffset < r.offset {
		return r.offset
	}
	return r.EntryBefore
}

// ErrForeign is the error of Parse.
var ErrForeign = errors.New("it was written by another program, or by a later release")

// Parse reads a record. The result shares its bytes.
func Parse(r *kgo.Record) (Record, error) {
	if len(r.Headers) == 0 {
		return Record{}, ErrForeign
	}
	var buffer [7]uint64
	key, numbers := r.Headers[0].Key, readVarints(buffer[:0], r.Headers[0].Value)
	hasTime := len(r.Value) >= timeBytes && wire.Tag(r.Value[0]) == wire.EntryTime
	var parsed Record
	switch {
	case key == firstEntryHeader && len(numbers) >= 1 && hasTime:
		return parseEntry(r.Value, numbers[0]), nil
	case key == entryHeader && len(numbers) == 3 && hasTime:
		parsed = parseEntry(r.Value, numbers[2])
	case key == notesHeader && len(numbers) == 7:
		parsed = Record{Kind: Notes, notes: r.Value, writer: numbers[2], offset: r.Offset, back: int64(numbers[3]), isLast: numbers[4] != 0}
		parsed.BatchOffset, parsed.EntryBefore = r.Offset-int64(numbers[5]), int64(numbers[6])
	default:
		return Record{}, ErrForeign
	}
	if numbers[0] != uint64(r.Offset) || numbers[1] != uint64(r.LeaderEpoch) {
		return Record{Kind: Misplaced}, nil
	}
	return parsed, nil
}

func parseEntry(value []byte, schemas uint64) Record {
	return Record{Kind: Entry, UnixNano: int64(binary.LittleEndian.Uint64(value[1:])), Mutations: value[timeBytes:], Schemas: int(schemas)}
}

// readVarints appends the varints with which b begins.
func readVarints(numbers []uint64, b []byte) []uint64 {
	for {
		n, size := binary.Uvarint(b)
		if size <= 0 {
			return numbers
		}
		numbers, b = append(numbers, n), b[size:]
	}
}

func appendVarints(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}
