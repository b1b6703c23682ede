package scale

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

// A bareProducer sends single records that are idempotent and acknowledged by all replicas, with no transaction, no daemon
// and no reader.
type bareProducer struct {
	client *kgo.Client
	value  []byte
}

func (r *run) withBareProducer(ctx context.Context, cluster *kafkatest.Cluster, f func(bareProducer) error) error {
	return r.withPeerTopic(ctx, cluster, 1, func(topic string) error {
		client, err := kgo.NewClient(cluster.ClientOptions(kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
		if err != nil {
			return err
		}
		defer client.Close()
		p := bareProducer{client, make([]byte, shape.Shards*shape.Size)}
		_, _ = rand.Read(p.value) // never fails
		// The first waits for the topic's leader.
		err = p.produce(ctx)
		for began := clock.Now(); err == nil && clock.Now()-began < r.Warm; {
			err = p.produce(ctx)
		}
		if err != nil {
			return err
		}
		return f(p)
	})
}

func (p bareProducer) produce(ctx context.Context) error {
	return p.client.ProduceSync(ctx, kgo.SliceRecord(p.value)).FirstErr()
}

// pace times n records, each from its real start.
func (p bareProducer) pace(ctx context.Context, rate, n int, series *report.Series) error {
	pacer, err := clock.NewPacer(rate)
	if err != nil {
		return err
	}
	defer pacer.Close()
	times := make([]time.Duration, n)
	for i := range times {
		if _, err := pacer.Wait(); err != nil {
			return err
		}
		began := clock.Now()
		if err := p.produce(ctx); err != nil {
			return err
		}
		times[i] = clock.Now() - began
	}
	series.AddTimes(usage.Usage{}, times...)
	return nil
}

// paceBesideBare alternates in short stretches, since the brokers' speed drifts by more than the two differ.
func (r *run) paceBesideBare(ctx context.Context, s *side, bare *report.Series) error {
	const stretches = 8
	n := r.count(r.Paced / stretches)
	return r.withBareProducer(ctx, s.cluster, func(p bareProducer) error {
		err := r.warm(ctx, s)
		for i := 0; err == nil && i < stretches; i++ {
			err = errors.Join(r.timePaced(ctx, s, n), p.pace(ctx, r.Rate, n, bare))
		}
		return err
	})
}
