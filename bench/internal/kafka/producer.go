package kafka

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/system"
)

// commitEvery returns how long a transaction stays open. Each commit drains the pipeline, but consumers
// cannot start on a transaction before it. Small values take longer to fill their batches.
func commitEvery(shape system.Shape) time.Duration {
	switch {
	case !shape.Bulk:
		return 0
	case shape.Size < 1024:
		return 400 * time.Millisecond
	}
	return 100 * time.Millisecond
}

// A producer makes a Kafka transaction of each transaction or, in bulk, of many.
type producer struct {
	client  *kgo.Client
	every   time.Duration
	began   time.Duration // of the open transaction, or 0
	failure atomic.Pointer[error]
	// The client holds a record until its transaction ends, and then the next one reuses the memory.
	records []*kgo.Record
	used    int
}

func newProducer(addr, topic string, shape system.Shape) (*producer, error) {
	opts := []kgo.Opt{
		kgo.TransactionalID(topic),
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), // the values stand for incompressible data
		kgo.ConcurrentTransactionsBackoff(time.Millisecond),
		kgo.RecordDeliveryTimeout(adminTimeout),
	}
	every := commitEvery(shape)
	if shape.Bulk {
		opts = append(opts, kgo.ProducerLinger(every/2), kgo.MaxBufferedRecords(1<<20), kgo.MaxBufferedBytes(32<<20))
	} else {
		// The commit's flush then sends all partitions at once, in one request.
		opts = append(opts, kgo.ProducerLinger(0), kgo.ManualFlushing())
	}
	client, err := newClient(addr, opts...)
	return &producer{client: client, every: every}, err
}

func (p *producer) Send(ctx context.Context, first int, values [][]byte) error {
	if p.began == 0 {
		if err := p.client.BeginTransaction(); err != nil {
			return err
		}
		p.began = clock.Now()
	}
	produced := p.produced
	for i, value := range values {
		if p.used == len(p.records) {
			p.records = append(p.records, new(kgo.Record))
		}
		record := p.records[p.used]
		p.used++
		*record = kgo.Record{Partition: int32(first + i), Value: append(record.Value[:0], value...)}
		p.client.Produce(ctx, record, produced)
	}
	if clock.Now()-p.began < p.every {
		return nil
	}
	return p.Flush(ctx)
}

func (p *producer) produced(_ *kgo.Record, err error) {
	if err != nil {
		failure := err // a copy, so that only a failure allocates
		p.failure.Store(&failure)
	}
}

// CommitGroup implements load.Grouper.
func (p *producer) CommitGroup(ctx context.Context) error { return p.Flush(ctx) }

func (p *producer) Flush(ctx context.Context) error {
	if p.began == 0 {
		return nil
	}
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	p.began, p.used = 0, 0
	return p.client.EndTransaction(ctx, kgo.TryCommit)
}
