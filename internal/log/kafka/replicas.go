package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logplayer/logplayer/internal/base/problem"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
)

const (
	defaultReplicas = 3
	offsetsTopic    = "__consumer_offsets"
	// coordinatorTimeout lets a new cluster make the topic in which a coordinator keeps its state.
	coordinatorTimeout = 10 * time.Second
)

// ReplicasFor returns how many replicas a missing topic would be created with, or why it cannot be created now.
//
// A topic keeps its number of replicas, so the number must not depend on which brokers happen to be up. Kafka also
// places replicas on brokers that are down, and refuses only a number that exceeds the brokers it knows of.
func (l *Log) ReplicasFor(ctx context.Context, topic string) (int, error) {
	replicas, fewest, reason := l.Replicas, l.Replicas, "log.replicas asks for them"
	if l.Replicas == 0 {
		var err error
		fewest, reason, err = l.expectedBrokers(ctx)
		if err != nil {
			return 0, fmt.Errorf("cannot make topic %s: %w", topic, err)
		}
		replicas, fewest = defaultReplicas, min(fewest, defaultReplicas)
	}
	for ; replicas >= fewest; replicas-- {
		answers, err := kadm.NewClient(l.shared).ValidateCreateTopics(ctx, 1, int16(replicas), nil, topic)
		switch err := cmp.Or(err, answers.Error()); {
		case err == nil, errors.Is(err, kerr.TopicAlreadyExists):
			return replicas, nil
		case !errors.Is(err, kerr.InvalidReplicationFactor):
			return 0, fmt.Errorf("cannot make topic %s: %w", topic, err)
		}
	}
	return 0, problem.Errorf("cannot make topic %s with %d replicas: %s, and Kafka has fewer brokers", topic, fewest, reason).
		Fix("Start the others, or set log.replicas to as many as there are")
}

// expectedBrokers returns how many brokers the cluster is meant to have at least. Kafka knows nothing
// of one that has never started, but it makes its own topic of offsets only once there are as many
// brokers as its operator has asked for.
func (l *Log) expectedBrokers(ctx context.Context) (brokers int, reason string, err error) {
	err = driver.Retry(ctx, coordinatorTimeout, func(ctx context.Context) error {
		return kadm.NewClient(l.shared).FindGroupCoordinators(ctx, l.writerID())[l.writerID()].Err
	})
	if errors.Is(err, kerr.CoordinatorNotAvailable) {
		return 0, "", problem.Errorf("Kafka has no coordinator for groups yet").
			Fix("Start as many brokers as its offsets.topic.replication.factor says")
	} else if err != nil {
		return 0, "", fmt.Errorf("cannot use the group %s: %w", l.writerID(), err)
	}
	topics, err := l.describeTopics(ctx, offsetsTopic)
	if err != nil {
		return 0, "", err
	}
	// A cluster with ZooKeeper counts only brokers that are up. ACLs may hide this topic.
	if partitions := topics[offsetsTopic].Partitions; len(partitions) > 0 && len(partitions[0].Replicas) > len(l.URL.Seeds()) {
		return len(partitions[0].Replicas), "its own topics have that many", nil
	}
	return len(l.URL.Seeds()), fmt.Sprintf("log.url names %d brokers", len(l.URL.Seeds())), nil
}
