// Package outbox is a producer's side of the append protocol: it numbers transactions and keeps them until they are
// acknowledged. It is a state machine with no I/O, so that tests can drive it without a network.
package outbox

import (
	"fmt"

	"github.com/logplayer/logplayer/internal/net/rpc"
)

// Progress is client.Progress.
type Progress struct {
	Number     uint64
	Index      uint64
	Checkpoint []byte
}

// An Outbox keeps each transaction until the log has acknowledged it.
type Outbox struct {
	// Name and Token are presented on each open. Token is 0 until the first has been answered.
	Name         string
	Token        uint64
	Acknowledged Progress

	open bool
	// inEarlierLogs counts the transactions that went to other logs. The current log numbers the rest from 1.
	inEarlierLogs uint64

	// waiting holds the unacknowledged transactions, numbered from Acknowledged.Number+1. sent is how many of them have
	// been sent on the current stream.
	waiting []rpc.Transaction
	sent    int
	bytes   int
}

// New returns the outbox of a producer that has not been opened. The name may be empty.
func New(name string) Outbox { return Outbox{Name: name} }

// IsOpen reports whether transactions may be added.
func (o *Outbox) IsOpen() bool { return o.open }

// AcknowledgedHere returns the last number acknowledged, as the present log counts.
func (o *Outbox) AcknowledgedHere() uint64 { return o.Acknowledged.Number - o.inEarlierLogs }

// InFlight reports whether anything that was sent is unacknowledged.
func (o *Outbox) InFlight() bool { return o.sent > 0 }

// Leave makes the next open start a new producer, which sends every waiting transaction. The log that is being left
// must not have any of them.
func (o *Outbox) Leave() {
	o.Name, o.Token, o.inEarlierLogs, o.Acknowledged.Index = "", 0, o.Acknowledged.Number, 0
}

// Opened takes the log's answer to an open. What the log lacks will be sent again.
func (o *Outbox) Opened(name string, token uint64, at Progress) error {
	if !o.IsOpen() {
		o.open, o.Acknowledged = true, at
	}
	o.Name, o.Token = name, token
	err := o.Acknowledge(at.Number, at.Index)
	o.sent = 0
	return err
}

// overhead is charged for each transaction on top of its bytes, so that the number of empty ones is bounded too.
const overhead = 64

// Fits reports whether a transaction may be added under a limit of bytes. An empty outbox takes a transaction of any
// size.
func (o *Outbox) Fits(t rpc.Transaction, limit int) bool {
	return len(o.waiting) == 0 || o.bytes+t.Size()+overhead <= limit
}

// Add queues a transaction and returns its number.
func (o *Outbox) Add(t rpc.Transaction) uint64 {
	o.waiting = append(o.waiting, t)
	o.bytes += t.Size() + overhead
	return o.Last()
}

// Last returns the number of the last transaction that was added.
func (o *Outbox) Last() uint64 { return o.Acknowledged.Number + uint64(len(o.waiting)) }

// Next returns transactions to send: as many as fit in size, and at least one if there is any. It appends them to a
// slice, which may be nil.
func (o *Outbox) Next(into []rpc.Transaction, size int) rpc.Batch {
	first := o.sent
	for ; o.sent < len(o.waiting); o.sent++ {
		size -= o.waiting[o.sent].Size() + overhead
		if size < 0 && o.sent > first {
			break
		}
	}
	return rpc.Batch{First: o.AcknowledgedHere() + uint64(first) + 1, Transactions: append(into, o.waiting[first:o.sent]...)}
}

// Acknowledge lets go of the transactions up to the number.
func (o *Outbox) Acknowledge(number, index uint64) error {
	number += o.inEarlierLogs
	if number < o.Acknowledged.Number || number > o.Last() {
		return fmt.Errorf("the log says that producer %q is at transaction %d, but it can only be from %d to %d",
			o.Name, number, o.Acknowledged.Number, o.Last())
	}
	n := int(number - o.Acknowledged.Number)
	for _, t := range o.waiting[:n] {
		o.bytes -= t.Size() + overhead
		if t.Checkpoint != nil {
			o.Acknowledged.Checkpoint = t.Checkpoint
		}
	}
	clear(o.waiting[:n])
	o.waiting, o.sent = o.waiting[n:], max(o.sent-n, 0)
	o.Acknowledged.Number, o.Acknowledged.Index = number, index
	return nil
}
