package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/net/outbox"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
)

// ProducerOptions configure a Producer.
type ProducerOptions struct {
	// Name lets a later process go on from this one's Progress. Opening a name ends any other
	// producer that has it. Without a name, appends are exactly once for as long as the process lives.
	Name string
	// MaxBuffered is how many bytes may be unacknowledged before Append waits. The default is 8 MiB.
	MaxBuffered int
	// Acknowledged is called, from one goroutine, whenever Progress has moved. It must not wait
	// for the producer.
	Acknowledged func(Progress)
}

// ErrClosed is returned by a producer that has been closed.
var ErrClosed = errors.New("the producer is closed")

// A Producer appends transactions in order, each exactly once, across lost connections and
// restarts of the daemon. Its methods may be called from any goroutine.
//
// When a producer fails, every later call returns that error. Transactions up to its Progress
// are in the log. Of the rest, some first few may be; open the name again to learn which.
type Producer struct {
	client *Client
	opts   ProducerOptions
	stop   context.CancelCauseFunc
	done   chan struct{} // closed once the producer's goroutine has ended

	mu       sync.Mutex
	changed  notify.Cond // for callers
	sendable notify.Bell // for the sender
	outbox   outbox.Outbox
	stay     *stay // nil between two nodes
	moving   bool  // the node has asked it to
	closing  bool
	failure  error
}

// Producer opens a producer, which must be closed. The context covers only the opening.
func (c *Client) Producer(ctx context.Context, opts ProducerOptions) (*Producer, error) {
	if opts.Name != "" {
		if err := limit.CheckName("producer", opts.Name); err != nil {
			return nil, err
		}
	}
	opts.MaxBuffered = cmp.Or(opts.MaxBuffered, 8<<20)
	p := &Producer{client: c, opts: opts, done: make(chan struct{}), sendable: notify.NewBell(), outbox: outbox.New(opts.Name)}
	life, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	p.stop = stop
	go p.run(life)
	if err := p.await(ctx, p.outbox.IsOpen); err != nil {
		p.end()
		return nil, err
	}
	return p, nil
}

// Append queues the mutations as one transaction and returns its number. It copies them, and
// waits only while the buffer is full. The transaction is durable once Flush has returned, or
// Progress has reached its number. If Append returns an error, it has queued nothing.
// What only the daemon can refuse fails the producer: a record that does not fit its table, or JSON
// records that pass the entry's limit once each has gained its schema's id.
func (p *Producer) Append(ctx context.Context, mutations ...span.Mutation) (number uint64, err error) {
	return p.AppendWithCheckpoint(ctx, nil, mutations...)
}

// AppendWithCheckpoint is Append, and stores with the transaction up to 64 KiB that say where
// the producer is in its own input. A nil checkpoint keeps the one before.
func (p *Producer) AppendWithCheckpoint(ctx context.Context, checkpoint []byte, mutations ...span.Mutation) (number uint64, err error) {
	if err := limit.CheckCheckpoint(checkpoint); err != nil {
		return 0, err
	}
	t := rpc.Transaction{Checkpoint: bytes.Clone(checkpoint)}
	t.Transaction, err = span.NewTransaction(mutations...)
	if err != nil {
		return 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	err = p.changed.Wait(ctx, &p.mu, func() bool { return p.failure != nil || p.closing || p.outbox.Fits(t, p.opts.MaxBuffered) })
	if err := cmp.Or(err, p.failure); err != nil {
		return 0, err
	}
	if p.closing {
		return 0, ErrClosed
	}
	p.sendable.Ring()
	return p.outbox.Add(t), nil
}

// Flush returns once all that was appended before the call is durable. The index is that of the
// last such transaction, or of a later one; give it to Client.Wait. In a pool it is of one node's log,
// so call the producer's own Wait instead.
func (p *Producer) Flush(ctx context.Context) (index uint64, err error) {
	p.mu.Lock()
	last := p.outbox.Last()
	p.mu.Unlock()
	if err := p.await(ctx, func() bool { return p.outbox.Acknowledged.Number >= last }); err != nil {
		return 0, err
	}
	return p.Progress().Index, nil
}

// Wait flushes, and returns once the named targets, or all if none is named, have committed all that.
func (p *Producer) Wait(ctx context.Context, targets ...string) error {
	if _, err := p.Flush(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	stay, index := p.stay, p.outbox.Acknowledged.Index
	p.mu.Unlock()
	if stay == nil {
		return nil // it leaves a node only once that has delivered
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(stay.ctx, func() { cancel(errMoved) })()
	if err := p.client.wait(ctx, nodeWithLog(stay.logID), index, targets); !errors.Is(err, errMoved) {
		return err
	}
	return nil
}

// Progress returns the latest transaction that the log has acknowledged. In a producer that has
// just been opened, that is where the last one with its name stopped.
func (p *Producer) Progress() Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Progress(p.outbox.Acknowledged)
}

// Close flushes and ends the producer. It ends it even if it returns an error.
func (p *Producer) Close(ctx context.Context) error {
	defer p.end()
	p.mu.Lock()
	p.closing = true
	p.changed.Broadcast()
	p.mu.Unlock()
	if _, err := p.Flush(ctx); err != nil {
		return err
	}
	// Let the sender say goodbye, which is a courtesy and not worth a long wait.
	p.sendable.Ring()
	ctx, cancel := context.WithTimeout(ctx, finishWait)
	defer cancel()
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	return nil
}

func (p *Producer) end() {
	p.stop(ErrClosed)
	<-p.done
}

// await returns nil if ready, which runs under mu, comes true before the producer fails.
func (p *Producer) await(ctx context.Context, ready func() bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.changed.Wait(ctx, &p.mu, func() bool { return ready() || p.failure != nil }); err != nil || ready() {
		return err
	}
	return p.failure
}
