package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/problem"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
)

// A topic is what its cluster says of it at one time.
type topic struct {
	id topicID
	// These are by partition. An end is the last stable offset, before which no transaction is open.
	starts, ends []int64
}

type topicID [16]byte

func (id topicID) String() string { return fmt.Sprintf("%x", id[:]) }

const (
	// maxPartitions keeps the checkpoint within its limit.
	maxPartitions = 2000
	askTimeout    = 10 * time.Second
)

var errNoTopic = errors.New("there is no such topic")

func (s *source) describe(ctx context.Context, client *kgo.Client) (t topic, err error) {
	err = driver.Retry(ctx, askTimeout, func(ctx context.Context) error {
		var partitions int
		t.id, partitions, err = s.identify(ctx, client)
		if err == nil {
			t.starts, err = s.listOffsets(ctx, client, partitions, earliest)
		}
		if err == nil {
			t.ends, err = s.listOffsets(ctx, client, partitions, latest)
		}
		return err
	}, errNoTopic, errTooWide, kerr.TopicAuthorizationFailed, kerr.SaslAuthenticationFailed)
	if errors.Is(err, errNoTopic) {
		err = problem.Errorf("there is no topic %s", s.URL.Topic).Fix("Make it, or correct the source's url")
	}
	return t, s.URL.Explain(err)
}

var errTooWide = problem.Halt(problem.Errorf("the topic has more than %d partitions", maxPartitions).Fix("Use one with fewer"))

// identify asks a broker itself, since the client's own metadata may be old.
func (s *source) identify(ctx context.Context, client *kgo.Client) (id topicID, partitions int, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &s.URL.Topic}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return id, 0, err
	}
	if len(response.Topics) != 1 || response.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return id, 0, errNoTopic
	}
	found := response.Topics[0]
	if len(found.Partitions) > maxPartitions {
		return id, 0, errTooWide
	}
	return found.TopicID, len(found.Partitions), kerr.ErrorForCode(found.ErrorCode)
}

// The times that stand for a partition's start and end.
const earliest, latest = -2, -1

func (s *source) listOffsets(ctx context.Context, client *kgo.Client, partitions int, at int64) ([]int64, error) {
	asked := kmsg.ListOffsetsRequestTopic{Topic: s.URL.Topic}
	for i := range int32(partitions) {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = i, at
		asked.Partitions = append(asked.Partitions, p)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel, request.Topics = 1, []kmsg.ListOffsetsRequestTopic{asked}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	offsets, answered := make([]int64, partitions), 0
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("partition %d: %w", p.Partition, err)
			}
			if p.Partition >= 0 && int(p.Partition) < partitions {
				offsets[p.Partition] = p.Offset
				answered++
			}
		}
	}
	if answered != partitions {
		return nil, fmt.Errorf("only %d of its %d partitions have told their offsets", answered, partitions)
	}
	return offsets, nil
}

// epochEnds returns where a checkpoint's leader epochs now end, for the partitions whose leaders know that.
func (s *source) epochEnds(ctx context.Context, client *kgo.Client, t topic, at checkpoint) (map[int]int64, error) {
	asked, ends := kmsg.OffsetForLeaderEpochRequestTopic{Topic: s.URL.Topic}, map[int]int64{}
	for i, epoch := range at.Epochs {
		if epoch >= 0 && i < len(t.ends) {
			p := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
			p.Partition, p.LeaderEpoch = int32(i), epoch
			asked.Partitions = append(asked.Partitions, p)
		}
	}
	if asked.Partitions == nil || at.Topic != t.id.String() {
		return ends, nil
	}
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID, request.Topics = -1, []kmsg.OffsetForLeaderEpochRequestTopic{asked}
	err := driver.Retry(ctx, askTimeout, func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, answered := range response.Topics {
			for _, p := range answered.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return fmt.Errorf("partition %d: %w", p.Partition, err)
				} else if p.EndOffset >= 0 {
					ends[int(p.Partition)] = p.EndOffset
				}
			}
		}
		return nil
	})
	return ends, s.URL.Explain(err)
}
