package kafka

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// bulkBytes is the size of a transaction in bulk. Each commit drains the pipeline, which speaks for
// large ones, but consumers cannot start on a transaction before its commit.
const bulkBytes = 32 << 20

// A producer makes a Kafka transaction of each transaction or, in bulk, of many.
type producer struct {
	client  *kgo.Client
	bulk    bool
	bytes   int // in the open transaction; 0 if there is none
	failure atomic.Pointer[error]
	// The client holds a record until its transaction ends, and then the next one reuses the memory.
	records []*kgo.Record
	used    int
}

func newProducer(addr, topic string, bulk bool) (*producer, error) {
	opts := []kgo.Opt{
		kgo.TransactionalID(topic),
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), // the values stand for incompressible data
		kgo.ConcurrentTransactionsBackoff(time.Millisecond),
		kgo.RecordDeliveryTimeout(adminTimeout),
	}
	if bulk {
		opts = append(opts, kgo.ProducerLinger(200*time.Millisecond), kgo.MaxBufferedRecords(1<<20))
	} else {
		// The commit's flush then sends all partitions at once, in one request.
		opts = append(opts, kgo.ProducerLinger(0), kgo.ManualFlushing())
	}
	client, err := newClient(addr, opts...)
	return &producer{client: client, bulk: bulk}, err
}

func (p *producer) Send(ctx context.Context, first int, values [][]byte) error {
	if p.bytes == 0 {
		if err := p.client.BeginTransaction(); err != nil {
			return err
		}
	}
	produced := p.produced
	for i, value := range values {
		if p.used == len(p.records) {
			p.records = append(p.records, new(kgo.Record))
		}
		record := p.records[p.used]
		p.used, p.bytes = p.used+1, p.bytes+len(value)
		*record = kgo.Record{Partition: int32(first + i), Value: append(record.Value[:0], value...)}
		p.client.Produce(ctx, record, produced)
	}
	if p.bulk && p.bytes < bulkBytes {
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

func (p *producer) Flush(ctx context.Context) error {
	if p.bytes == 0 {
		return nil
	}
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	p.bytes, p.used = 0, 0
	return p.client.EndTransaction(ctx, kgo.TryCommit)
}
