package rpc

import (
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/span"
)

// A Transaction is the protobuf message Transaction, with its mutations still encoded.
type Transaction struct {
	span.Transaction
	Checkpoint []byte // nil means none
}

// Size returns the length of the encoded message.
func (t *Transaction) Size() int {
	if t.Checkpoint == nil {
		return len(t.Bytes())
	}
	return len(t.Bytes()) + wire.SizeBytes(len(t.Checkpoint))
}

// A Batch is the protobuf message Batch: transactions with consecutive numbers.
type Batch struct {
	First        uint64
	Transactions []Transaction
}

const (
	tagBatch       = 2<<3 | wire.Bytes
	tagFirstNumber = 1<<3 | wire.Varint
	tagTransaction = 2<<3 | wire.Bytes
	tagCheckpoint  = 1<<3 | wire.Bytes
)

// SendBatch sends an AppendRequest that holds a batch.
func SendBatch(stream Stream, batch Batch) error {
	size := wire.SizeVarint(batch.First)
	for i := range batch.Transactions {
		size += wire.SizeBytes(batch.Transactions[i].Size())
	}
	// gRPC's cost for each part of a message is about that of copying a few kilobytes.
	const copyUpTo = 4 << 10
	if size > copyUpTo*len(batch.Transactions) {
		return stream.SendMsg(batchInParts(batch, size))
	}
	message := Borrowed{buffers.Get(wire.SizeBytes(size))}
	b := appendBatchHead(message.Bytes()[:0], batch, size)
	for i := range batch.Transactions {
		t := &batch.Transactions[i]
		b = append(t.appendHead(b), t.Bytes()...)
	}
	return stream.SendMsg(message)
}

// batchInParts copies none of the mutations.
func batchInParts(batch Batch, size int) frame {
	parts, b := make(frame, 0, 2*len(batch.Transactions)), appendBatchHead(make([]byte, 0, 32+8*len(batch.Transactions)), batch, size)
	for i := range batch.Transactions {
		t := &batch.Transactions[i]
		b = t.appendHead(b)
		parts, b = append(parts, b, t.Bytes()), b[len(b):]
	}
	return append(parts, b)
}

func appendBatchHead(b []byte, batch Batch, size int) []byte {
	return wire.AppendVarint(wire.AppendHead(b, tagBatch, size), tagFirstNumber, batch.First)
}

// appendHead appends all of a batch's field for the transaction but its mutations.
func (t *Transaction) appendHead(b []byte) []byte {
	b = wire.AppendHead(b, tagTransaction, t.Size())
	if t.Checkpoint != nil {
		b = wire.AppendBytes(b, tagCheckpoint, t.Checkpoint)
	}
	return b
}

// ErrNoBatch means that an AppendRequest holds something else.
var ErrNoBatch = errors.New("the request holds no batch")

// ParseBatch reads an AppendRequest that holds a batch. If a transaction is bad, it returns those
// before it together with the error.
func ParseBatch(message []byte) (Batch, error) {
	request := wire.Read(message)
	if !request.Next() || request.Tag != tagBatch {
		return Batch{}, errors.Join(ErrNoBatch, request.Err())
	}
	r := wire.Read(request.Bytes())
	if request.Next() || request.Err() != nil {
		return Batch{}, errors.New("the request holds more than a batch")
	}
	var batch Batch
	var bad error
	for r.Next() {
		switch {
		case r.Tag == tagFirstNumber:
			batch.First = r.Uint
		case r.Tag != tagTransaction:
			return Batch{}, r.Unknown()
		case bad == nil:
			var t Transaction
			t, bad = parseTransaction(r.Bytes())
			if bad == nil {
				batch.Transactions = append(batch.Transactions, t)
			}
		}
	}
	if err := r.Err(); err != nil {
		return Batch{}, err
	}
	if bad != nil {
		bad = fmt.Errorf("transaction %d: %w", batch.First+uint64(len(batch.Transactions)), bad)
	}
	return batch, bad
}

func parseTransaction(b []byte) (t Transaction, err error) {
	// Encoders write fields in the order of their numbers, so the mutations are usually all that follows the checkpoint.
	r, rest := wire.Read(b), b
	if r.Next() && r.Tag == tagCheckpoint {
		t.Checkpoint, rest = r.Bytes(), b[len(r.Field()):]
	}
	if len(rest) > 0 {
		t.Transaction, err = span.DecodeTransaction(rest)
	}
	if err != nil {
		return parseTransactionInAnyOrder(b)
	}
	return t, limit.CheckCheckpoint(t.Checkpoint)
}

func parseTransactionInAnyOrder(b []byte) (t Transaction, err error) {
	var mutations wire.Run
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagCheckpoint:
			t.Checkpoint = r.Bytes()
		case wire.Mutation:
			mutations.Add(r.Field())
		default:
			return t, r.Unknown()
		}
	}
	if err := errors.Join(r.Err(), limit.CheckCheckpoint(t.Checkpoint)); err != nil {
		return t, err
	}
	t.Transaction, err = span.DecodeTransaction(mutations.Bytes)
	return t, err
}
