package writer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// AppendOnce appends one transaction for a producer that has no stream, and returns its index once it
// is durable. A call with the producer's latest number and the same checkpoint is taken for a retry, so
// different transactions must have different checkpoints. With no name, each call appends.
func (w *Writer) AppendOnce(ctx context.Context, name string, number uint64, t rpc.Transaction) (index uint64, retried bool, err error) {
	if name != "" {
		if err := CheckProducer(name); err != nil {
			return 0, false, err
		}
	}
	return w.appendAndSync(ctx, number, t, func() (Receipt, bool, error) { return w.appendOnce(name, number, t) })
}

// appendAndSync calls add once the log has room for the transaction, and waits until what that has appended is durable.
func (w *Writer) appendAndSync(ctx context.Context, number uint64, t rpc.Transaction, add func() (Receipt, bool, error)) (_ uint64, retried bool, err error) {
	var receipt Receipt
	err = w.space.UntilRoom(ctx, func() error {
		return w.space.WithRoom(rpc.Batch{First: number, Transactions: []rpc.Transaction{t}}, func() (err error) {
			receipt, retried, err = add()
			return err
		})
	})
	if err == nil {
		err = w.Sync(receipt)
	}
	return receipt.Index, retried, ToStatus(err)
}

func (w *Writer) appendOnce(name string, number uint64, t rpc.Transaction) (r Receipt, retried bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.intake != accepting {
		return r, false, errDraining
	}
	if name == "" {
		r.ticket, err = w.append([]span.Transaction{t.Transaction}, func(last uint64) []wal.Note { r.Index = last; return nil })
		return r, false, err
	}
	p := w.producers[name]
	if err := w.mayUse(name, p, false); err != nil {
		return r, false, err
	}
	if p == nil {
		p = new(producer)
	}
	switch {
	case number == p.Number && bytes.Equal(t.Checkpoint, p.Checkpoint):
		r.ticket, err = w.note() // the first try may not be durable yet
		return Receipt{p.Number, p.Index, r.ticket}, true, err
	case number == p.Number:
		return r, false, rpc.Conflict(problem.Errorf("producer %q has used number %d for other records", name, number).
			Fix("Its next is %d", p.Number+1))
	case number != p.Number+1:
		return r, false, rpc.Conflict(fmt.Errorf("producer %q sent number %d where %d comes next", name, number, p.Number+1))
	case p.stream != nil:
		return r, false, rpc.Conflict(fmt.Errorf("another process has producer %q open", name))
	}
	next := p.producerState
	next.token, next.unnamed = max(w.env.Random(), 1), false // so that a stream which was cut off cannot resume
	r, err = w.advance(name, p, next, []span.Transaction{t.Transaction}, t.Checkpoint)
	return r, false, err
}

// CheckProducer returns an error unless a client may use the name.
func CheckProducer(name string) error {
	err := limit.CheckName("producer", name)
	if strings.HasPrefix(name, SourcePrefix) {
		err = errors.Join(err, fmt.Errorf("producer names that start with %q are kept for sources", SourcePrefix))
	}
	if err != nil {
		return rpc.Invalid(err)
	}
	return nil
}
