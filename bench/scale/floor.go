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

// bareProduce times single records that are idempotent and acknowledged by all replicas, with no transaction, no daemon
// and no reader. Each is timed from its real start.
func (r *run) bareProduce(ctx context.Context, cluster *kafkatest.Cluster, series *report.Series) error {
	return r.withPeerTopic(ctx, cluster, 1, func(topic string) error {
		client, err := kgo.NewClient(cluster.ClientOptions(kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
		if err != nil {
			return err
		}
		defer client.Close()
		value := make([]byte, shape.Shards*shape.Size)
		_, _ = rand.Read(value) // never fails
		produce := func() error { return client.ProduceSync(ctx, kgo.SliceRecord(value)).FirstErr() }
		if err := produce(); err != nil { // which waits for the topic's leader
			return err
		}
		for began := clock.Now(); clock.Now()-began < r.Warm; {
			if err := produce(); err != nil {
				return err
			}
		}
		pacer, err := clock.NewPacer(r.Rate)
		if err != nil {
			return err
		}
		defer pacer.Close()
		times := make([]time.Duration, r.count(r.Paced))
		for i := range times {
			if _, err := pacer.Wait(); err != nil {
				return err
			}
			began := clock.Now()
			if err := produce(); err != nil {
				return err
			}
			times[i] = clock.Now() - began
		}
		series.AddTimes(usage.Usage{}, times...)
		return nil
	})
}
