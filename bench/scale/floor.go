package scale

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

// A floor is Kafka transactions of one record, with no daemon and no reader.
type floor struct {
	client              *kgo.Client
	produced, committed *report.Series
}

// newFloor returns a floor, whose client must be closed.
func (r *run) newFloor(ctx context.Context, cluster *kafkatest.Cluster) (*floor, error) {
	const topic = "floor"
	if _, err := cluster.Admin.CreateTopic(ctx, 1, brokers, map[string]*string{"min.insync.replicas": new("2")}, topic); err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(cluster.ClientOptions(kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ConcurrentTransactionsBackoff(time.Millisecond))...)
	return &floor{
		client:    client,
		produced:  r.New("logs", "floor: Kafka alone, to the record's acknowledgement", report.Milliseconds),
		committed: r.New("logs", "floor: Kafka alone, to the commit's answer", report.Milliseconds),
	}, err
}

// pace times n transactions from their real start, after some that are not timed.
func (f *floor) pace(ctx context.Context, rate, n int) error {
	const untimed = 20
	value := make([]byte, shape.Shards*shape.Size)
	_, _ = rand.Read(value) // never fails
	for range untimed {
		if _, _, err := f.transact(ctx, value); err != nil {
			return err
		}
	}
	pacer, err := clock.NewPacer(rate)
	if err != nil {
		return err
	}
	defer pacer.Close()
	produced, committed := make([]time.Duration, n), make([]time.Duration, n)
	for i := range n {
		if _, err := pacer.Wait(); err != nil {
			return err
		}
		produced[i], committed[i], err = f.transact(ctx, value)
		if err != nil {
			return err
		}
	}
	f.produced.AddTimes(usage.Usage{}, produced...)
	f.committed.AddTimes(usage.Usage{}, committed...)
	return nil
}

func (f *floor) transact(ctx context.Context, value []byte) (produced, committed time.Duration, err error) {
	began := clock.Now()
	if err := f.client.BeginTransaction(); err != nil {
		return 0, 0, err
	}
	if err := f.client.ProduceSync(ctx, kgo.SliceRecord(value)).FirstErr(); err != nil {
		return 0, 0, err
	}
	produced = clock.Now() - began
	err = f.client.EndTransaction(ctx, kgo.TryCommit)
	return produced, clock.Now() - began, err
}
