package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
)

const (
	// requestTimeout is less than the player gives a probe, so that status shows a cause and not a timeout.
	requestTimeout = 4 * time.Second
	// newTopicBatch lets a new topic take any entry, even one that Debezium's format makes twice as large.
	newTopicBatch = 2*limit.Entry + 1<<20
	// maxBatch is the most that is sent at once, whatever a topic allows. Brokers take requests of 100 MiB by default.
	maxBatch        = 64 << 20
	defaultReplicas = 3
)

func request(ctx context.Context, try func(context.Context) error) error {
	return driver.Retry(ctx, requestTimeout, try, errNoStateTopic, errBadState, kerr.TopicAuthorizationFailed)
}

// lookUp returns those of the topics that exist. It asks a broker, and not the client's cache.
func lookUp(ctx context.Context, client *kgo.Client, names ...string) (map[string]kmsg.MetadataResponseTopic, error) {
	found := map[string]kmsg.MetadataResponseTopic{}
	if len(names) == 0 { // which would ask for all
		return found, nil
	}
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, t := range response.Topics {
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case t.Topic == nil || errors.Is(err, kerr.UnknownTopicOrPartition):
		case err != nil:
			return nil, fmt.Errorf("topic %s: %w", *t.Topic, err)
		default:
			found[*t.Topic] = t
		}
	}
	return found, nil
}

// A topic is one that exists.
type topic struct {
	name                 string
	id                   kadm.TopicID
	partitions, replicas int
	// maxBatch is its max.message.bytes, and policy its cleanup.policy.
	maxBatch int
	policy   string
}

// describe returns those of the topics that exist.
func (s *Store) describe(ctx context.Context, names ...string) (topics map[string]*topic, err error) {
	err = request(ctx, func(ctx context.Context) error {
		found, err := lookUp(ctx, s.client, names...)
		topics = map[string]*topic{}
		var existing []string
		for name, t := range found {
			topics[name], existing = &topic{name: name, id: t.TopicID, partitions: len(t.Partitions)}, append(existing, name)
			if len(t.Partitions) == 0 {
				return fmt.Errorf("topic %s: %w", name, kerr.LeaderNotAvailable)
			}
			topics[name].replicas = len(t.Partitions[0].Replicas)
		}
		if existing == nil {
			return err
		}
		configs, err := kadm.NewClient(s.client).DescribeTopicConfigs(ctx, existing...)
		for _, config := range configs {
			if config.Err != nil {
				return fmt.Errorf("the config of topic %s: %w", config.Name, config.Err)
			}
			if t := topics[config.Name]; t != nil {
				t.configure(config.Configs)
			}
		}
		return err
	})
	return topics, err
}

func (t *topic) configure(configs []kadm.Config) {
	t.maxBatch = 1 << 20 // a broker's default
	for _, c := range configs {
		if n, err := strconv.Atoi(c.MaybeValue()); c.Key == "max.message.bytes" && err == nil {
			t.maxBatch = min(n, maxBatch)
		} else if c.Key == "cleanup.policy" {
			t.policy = c.MaybeValue()
		}
	}
}

// A topicPlan is how missing topics are made. It has -1 partitions for the broker's default.
type topicPlan struct {
	partitions int
	config     map[string]string
}

// statePlan has small segments, since a daemon that starts reads all that has not been compacted.
var statePlan = topicPlan{1, map[string]string{"cleanup.policy": "compact", "segment.bytes": strconv.Itoa(4 << 20), "min.cleanable.dirty.ratio": "0.1"}}

func (t *Target) dataPlan() topicPlan {
	usual := -1 // the broker's
	if t.needsOnePartition() {
		usual = 1
	}
	return topicPlan{cmp.Or(t.Partitions, usual), map[string]string{"max.message.bytes": strconv.Itoa(newTopicBatch)}}
}

// ensure describes topics, and first makes those that are missing.
func (s *Store) ensure(ctx context.Context, plan topicPlan, names ...string) (map[string]*topic, error) {
	topics, err := s.describe(ctx, names...)
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return topics[name] != nil })
	if err != nil || len(missing) == 0 {
		return topics, err
	}
	if err := s.create(ctx, plan, false, missing...); err != nil {
		return nil, err
	}
	s.logger.Info("made topics", "first", missing[0], "count", len(missing))
	err = request(ctx, func(ctx context.Context) (err error) { // brokers learn of a topic one after another
		topics, err = s.describe(ctx, names...)
		if i := slices.IndexFunc(missing, func(name string) bool { return topics[name] == nil }); err == nil && i >= 0 {
			return fmt.Errorf("topic %s: %w", missing[i], kerr.UnknownTopicOrPartition)
		}
		return err
	})
	return topics, err
}

// create gives topics three replicas, or as many as a smaller cluster has brokers, but no fewer than the URL names.
func (s *Store) create(ctx context.Context, plan topicPlan, dryRun bool, names ...string) (err error) {
	fewest := cmp.Or(s.Replicas, min(len(s.URL.Seeds()), defaultReplicas))
	for replicas := cmp.Or(s.Replicas, defaultReplicas); replicas >= fewest; replicas-- {
		err = s.createWith(ctx, plan, replicas, dryRun, names)
		if !errors.Is(err, kerr.InvalidReplicationFactor) {
			return err
		}
	}
	return problem.Errorf("cannot make topic %s with %d replicas, since Kafka has fewer brokers", names[0], fewest).
		Fix("Start the others, or set the target's replicas to as many as there are")
}

func (s *Store) createWith(ctx context.Context, plan topicPlan, replicas int, dryRun bool, names []string) error {
	config := map[string]*string{"min.insync.replicas": new(strconv.Itoa(replicas/2 + 1))}
	for key, value := range plan.config {
		config[key] = &value
	}
	create := kadm.NewClient(s.client).CreateTopics
	if dryRun {
		create = kadm.NewClient(s.client).ValidateCreateTopics
	}
	answers, err := create(ctx, int32(plan.partitions), int16(replicas), config, names...)
	for _, answer := range answers.Sorted() {
		switch failure := fmt.Errorf("cannot make topic %s: %w (%s)", answer.Topic, answer.Err, answer.ErrMessage); {
		case answer.Err == nil || errors.Is(answer.Err, kerr.TopicAlreadyExists):
		case driver.IsAny(answer.Err, kerr.TopicAuthorizationFailed, kerr.PolicyViolation, kerr.InvalidConfig):
			return problem.Errorf("%w", failure).Fix("Make it yourself, or grant the target's user the right to")
		default:
			return failure
		}
	}
	return err
}

func (t *topic) checkStatePolicy() error {
	if t.policy == "compact" {
		return nil
	}
	return problem.Errorf("topic %s has cleanup.policy=%s, so it would forget the target's position", t.name, t.policy).Fix("Set it to compact")
}
