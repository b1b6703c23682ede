package scale

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/bench/internal/kafka"
	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

// onePartition is a flood of the same values into a single partition, as the log has.
var onePartition = system.Shape{Shards: 1, Size: shape.Size, Bulk: true}

// withPeerTopic gives f a new topic that is replicated as the log's is, and then deletes it. Its first partition has the
// log's leader too, whose JVM may be warmer than the others.
func (r *run) withPeerTopic(ctx context.Context, cluster *kafkatest.Cluster, partitions int, f func(topic string) error) error {
	r.topics++
	topic := fmt.Sprint("peer-", r.topics)
	metadata, err := cluster.Admin.Metadata(ctx, logTopic)
	if err != nil {
		return err
	}
	replicas := metadata.Topics[logTopic].Partitions[0].Replicas
	wanted := kmsg.CreateTopicsRequestTopic{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("2")}},
	}
	for i := range partitions {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{
			Partition: int32(i), Replicas: slices.Concat(replicas[i%brokers:], replicas[:i%brokers]),
		})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, cluster.Client)
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return err
	}
	err = f(topic)
	_, deleteErr := cluster.Admin.DeleteTopic(ctx, topic)
	return errors.Join(err, deleteErr)
}

// withTransactions gives f a load through Kafka's transactions and read_committed, with no daemon.
func (r *run) withTransactions(ctx context.Context, cluster *kafkatest.Cluster, shape system.Shape, f func(*load.Load) error) error {
	return r.withPeerTopic(ctx, cluster, shape.Shards, func(topic string) error {
		start := func(ctx context.Context, s *system.Session) error {
			return kafka.Connect(ctx, s, cluster.Brokers[0].Addr, topic)
		}
		return system.System{Start: start}.Run(ctx, r.Dir, shape, func(s *system.Session) error {
			l := s.Load()
			if err := l.Warm(ctx, 0); err != nil {
				return err
			}
			return f(l)
		})
	})
}

// paceTransactions keeps to half of the rate that they reach back to back, or their latency would be that of a queue.
func (r *run) paceTransactions(ctx context.Context, cluster *kafkatest.Cluster, series *report.Series) error {
	return r.withTransactions(ctx, cluster, shape, func(l *load.Load) error {
		if err := l.Warm(ctx, 2*r.Warm); err != nil {
			return err
		}
		rate := min(r.Rate, max(int(float64(l.Sent)/(2*r.Warm).Seconds()/2), 1))
		log.Printf("Kafka's transactions are paced at %d a second", rate)
		trips, err := l.Paced(ctx, rate, load.Count(min(r.count(r.Paced), int(2*r.Paced.Seconds())*rate)))
		if err == nil {
			series.AddTimes(usage.Usage{}, load.Latencies(trips)...)
		}
		return err
	})
}

func (r *run) floodTransactions(ctx context.Context, cluster *kafkatest.Cluster, series *report.Series) error {
	return r.withTransactions(ctx, cluster, onePartition, func(l *load.Load) error {
		if _, err := l.Flood(ctx, r.Warm); err != nil {
			return err
		}
		if err := system.Quiet(r.Dir); err != nil {
			return err
		}
		values, err := l.Flood(ctx, r.Flood)
		series.Add(usage.Usage{}, values*float64(onePartition.Size)/megabyte)
		return err
	})
}
