package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/kafka/partition"
)

// A Topic describes how a topic is set up in Kafka.
type Topic struct {
	Name                         string
	Partitions, Replicas, InSync int
	Config                       map[string]string
}

// Number returns a numeric setting, or -1 if it is missing or not a number.
func (t Topic) Number(key string) int64 {
	n, err := strconv.ParseInt(t.Config[key], 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// MaxEntry returns the size of the largest transaction that a log in this topic takes.
func (t Topic) MaxEntry() int {
	return int(min(limit.Entry, max(t.Number("max.message.bytes")-partition.BatchOverhead, 0)))
}

// Topics returns the log's topic and its state topic. One that does not exist has no partitions.
func (l *Log) Topics(ctx context.Context) (log, state Topic, err error) {
	err = retryRequest(ctx, func(ctx context.Context) (err error) {
		log, state, err = l.tryTopics(ctx)
		return err
	})
	return log, state, err
}

// existingTopics is like Topics, but waits for both topics to exist, since brokers learn of a new topic one after
// another.
func (l *Log) existingTopics(ctx context.Context) (log, state Topic, err error) {
	err = retryRequest(ctx, func(ctx context.Context) (err error) {
		log, state, err = l.tryTopics(ctx)
		if err == nil && state.Partitions == 0 {
			return fmt.Errorf("topic %s: %w", state.Name, errNoTopic)
		}
		return err
	})
	return log, state, cmp.Or(err, CheckTopics(log, state))
}

// tryTopics asks for both topics in one request. The log's topic is created first, so it never sees the state topic
// alone by accident.
func (l *Log) tryTopics(ctx context.Context) (log, state Topic, err error) {
	admin := kadm.NewClient(l.shared)
	log.Name, state.Name = l.URL.Topic, l.stateTopic()
	topics, err := l.describeTopics(ctx, log.Name, state.Name)
	for _, t := range []*Topic{&log, &state} {
		if err := cmp.Or(err, errorOf(topics[t.Name])); errors.Is(err, errNoTopic) {
			continue
		} else if err != nil {
			return log, state, fmt.Errorf("topic %s: %w", t.Name, err)
		}
		if partitions := topics[t.Name].Partitions; len(partitions) > 0 {
			t.Partitions, t.Replicas, t.InSync = len(partitions), len(partitions[0].Replicas), len(partitions[0].ISR)
		}
		name := t.Name
		configs, err := askAnyBroker(ctx, l, func(ctx context.Context) (kadm.ResourceConfigs, error) { return admin.DescribeTopicConfigs(ctx, name) })
		config, missing := configs.On(t.Name, nil)
		if err := cmp.Or(err, missing, config.Err); err != nil {
			return log, state, fmt.Errorf("the config of topic %s: %w", t.Name, err)
		}
		t.Config = map[string]string{}
		for _, c := range config.Configs {
			t.Config[c.Key] = c.MaybeValue()
		}
	}
	return log, state, nil
}

// CheckTopics returns an error if the topics are set up in a way that would make a log lose data.
func CheckTopics(log, state Topic) error {
	switch {
	case log.Partitions > 1 || state.Partitions > 1:
		return problem.Errorf("topics %s and %s have %d and %d partitions, and each must have one",
			log.Name, state.Name, log.Partitions, state.Partitions).
			Fix("Use a new topic")
	case log.Partitions > 0 && log.Config["cleanup.policy"] != "delete":
		return problem.Errorf("topic %s has cleanup.policy=%s, and compaction would take entries out of the log",
			log.Name, log.Config["cleanup.policy"]).
			Fix("Set it to delete")
	case state.Partitions > 0 && state.Config["cleanup.policy"] != "compact":
		return problem.Errorf("topic %s has cleanup.policy=%s, so it would forget producers and schemas", state.Name, state.Config["cleanup.policy"]).
			Fix("Set it to compact")
	case log.Partitions == 0 && state.Partitions > 0:
		return problem.Errorf("topic %s is gone, and %s is its state", log.Name, state.Name).Fix("To start a new log, delete that too")
	}
	return nil
}

// createTopics creates the topics that are missing, the log's topic first.
func (l *Log) createTopics(ctx context.Context) error {
	log, state, err := l.Topics(ctx)
	if err := cmp.Or(err, CheckTopics(log, state)); err != nil {
		return err
	}
	log.Config = map[string]string{
		"cleanup.policy": "delete", "retention.bytes": strconv.FormatInt(cmp.Or(l.MaxBytes, -1), 10),
		"retention.ms": strconv.FormatInt(cmp.Or(l.Retain, 7*24*time.Hour).Milliseconds(), 10),
	}
	// A new writer reads all of this, so its segments are small and are compacted soon.
	state.Config = map[string]string{"cleanup.policy": "compact", "segment.bytes": "33554432",
		"segment.ms": "300000", "min.cleanable.dirty.ratio": "0.1"}
	for _, t := range []Topic{log, state} {
		if t.Partitions > 0 {
			continue
		}
		replicas, err := l.ReplicasFor(ctx, t.Name)
		if err != nil {
			return err
		}
		maps.Copy(t.Config, map[string]string{
			"min.insync.replicas": strconv.Itoa(replicas/2 + 1), "unclean.leader.election.enable": "false",
			"max.message.bytes": strconv.Itoa(limit.Entry + partition.BatchOverhead),
		})
		config := map[string]*string{}
		for key, value := range t.Config {
			config[key] = &value
		}
		if _, err := kadm.NewClient(l.shared).CreateTopic(ctx, 1, int16(replicas), config, t.Name); err == nil {
			l.Logger.Info("made a topic", "topic", t.Name, "replicas", replicas)
		} else if !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("cannot make topic %s: %w", t.Name, err)
		}
	}
	return nil
}
