package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// A view describes a topic's only partition under one leader. Every read names the view's leader epoch, and the
// broker refuses it if the epoch has changed. So all that is read through one view belongs to one history.
//
// This is why the log makes its own requests: franz-go's consumer follows a change of leader by itself, and by default
// skips records that were lost or deleted.
type view struct {
	topic         string
	id            [16]byte
	leader, epoch int32
	// The offsets from start up to end have been committed or aborted.
	start, end int64
}

func (v view) logID() uint64 {
	return max(binary.BigEndian.Uint64(v.id[:8])^binary.BigEndian.Uint64(v.id[8:]), 1)
}

const (
	// requestTimeout is how long a call waits out a change of leader before it fails.
	requestTimeout = 3 * time.Second
	retryEvery     = 50 * time.Millisecond

	readUncommitted, readCommitted = 0, 1
	earliest, latest               = -2, -1
	fetchBytes                     = 1 << 20 // a batch that is larger comes all the same
	fetchWait                      = time.Second
)

var errNoTopic = problem.Errorf("it does not exist").Fix("A daemon that may be the log's writer makes it")

// currentView returns the current view of a topic.
func (l *Log) currentView(ctx context.Context, topic string) (v view, err error) {
	err = retryRequest(ctx, func(ctx context.Context) (err error) {
		v, err = l.requestView(ctx, topic)
		return err
	})
	if err != nil {
		return v, fmt.Errorf("topic %s: %w", topic, err)
	}
	return v, nil
}

var errUnusableTopic = errors.New("a log needs exactly one")

// describeTopics fetches metadata from a broker, bypassing the client's cache.
func (l *Log) describeTopics(ctx context.Context, names ...string) (map[string]kmsg.MetadataResponseTopic, error) {
	response, err := askAnyBroker(ctx, l, func(ctx context.Context) (*kmsg.MetadataResponse, error) {
		request := kmsg.NewPtrMetadataRequest()
		for _, name := range names {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
		return request.RequestWith(ctx, l.shared)
	})
	if err != nil {
		return nil, err
	}
	topics := map[string]kmsg.MetadataResponseTopic{}
	for _, t := range response.Topics {
		if t.Topic != nil {
			topics[*t.Topic] = t
		}
	}
	if len(topics) != len(names) {
		return nil, errMalformed
	}
	return topics, nil
}

func errorOf(t kmsg.MetadataResponseTopic) error {
	if t.ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return errNoTopic
	}
	return kerr.ErrorForCode(t.ErrorCode)
}

func (l *Log) requestView(ctx context.Context, topic string) (v view, err error) {
	topics, err := l.describeTopics(ctx, topic)
	t := topics[topic]
	if err := cmp.Or(err, errorOf(t)); err != nil {
		return v, err
	}
	switch {
	case len(t.Partitions) != 1:
		return v, fmt.Errorf("it has %d partitions, and %w", len(t.Partitions), errUnusableTopic)
	case t.TopicID == [16]byte{}:
		return v, fmt.Errorf("it has no id, as before Kafka 2.8, and %w", errUnusableTopic)
	case t.Partitions[0].Leader < 0:
		return v, kerr.LeaderNotAvailable
	}
	v = view{topic: topic, id: t.TopicID, leader: t.Partitions[0].Leader, epoch: t.Partitions[0].LeaderEpoch}
	v.start, err = v.offset(ctx, l.shared, earliest)
	if err == nil {
		v.end, err = v.offset(ctx, l.shared, latest)
	}
	return v, err
}

var errMalformed = errors.New("the broker's answer is not about the partition that it was asked about")

func (v view) offset(ctx context.Context, client *kgo.Client, which int64) (int64, error) {
	request, p := kmsg.NewPtrListOffsetsRequest(), kmsg.NewListOffsetsRequestTopicPartition()
	p.CurrentLeaderEpoch, p.Timestamp, request.IsolationLevel = v.epoch, which, readCommitted
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: v.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}}}
	response, err := request.RequestWith(ctx, client.Broker(int(v.leader)))
	if err != nil {
		return 0, err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, errMalformed
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

// previousEpoch returns the last epoch before the given one, and the offset at which it ended.
func (v view) previousEpoch(ctx context.Context, client *kgo.Client, epoch int32) (earlier int32, end int64, err error) {
	request, p := kmsg.NewPtrOffsetForLeaderEpochRequest(), kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
	p.CurrentLeaderEpoch, p.LeaderEpoch, request.ReplicaID = v.epoch, epoch-1, -1
	request.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: v.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{p}}}
	response, err := request.RequestWith(ctx, client.Broker(int(v.leader)))
	if err != nil {
		return 0, 0, err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, 0, errMalformed
	}
	answer := response.Topics[0].Partitions[0]
	if answer.ErrorCode == 0 && (answer.EndOffset < 0 || answer.LeaderEpoch >= epoch) {
		return 0, 0, fmt.Errorf("the broker does not know where epoch %d begins", epoch)
	}
	return answer.LeaderEpoch, answer.EndOffset, kerr.ErrorForCode(answer.ErrorCode)
}

var decompressor = kgo.DefaultDecompressor()

// fetch returns the committed records from an offset, and the offset to fetch next. If there are no records yet, it
// waits for up to fetchWait, and may then return the same offset.
func (v view) fetch(ctx context.Context, client *kgo.Client, offset int64) (records []*kgo.Record, next int64, err error) {
	return v.fetchAs(ctx, client, offset, readCommitted)
}

func (v view) fetchAs(ctx context.Context, client *kgo.Client, offset int64, isolation int8) (records []*kgo.Record, next int64, err error) {
	request, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	request.IsolationLevel = isolation
	request.MinBytes, request.MaxBytes = 1, fetchBytes
	request.MaxWaitMillis = int32(fetchWait.Milliseconds())
	p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = v.epoch, offset, fetchBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: v.topic, TopicID: v.id, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	response, err := request.RequestWith(ctx, client.Broker(int(v.leader)))
	if err != nil {
		return nil, offset, err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, offset, cmp.Or(kerr.ErrorForCode(response.ErrorCode), errMalformed)
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: v.topic}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], decompressor, nil)
	if fetched.Err != nil {
		return nil, offset, fetched.Err
	}
	return fetched.Records, next, nil
}

// replicationWait is how long the leader waits for its replicas before it says that a batch has timed out.
const replicationWait = 5 * time.Second

// produce appends one encoded batch, and returns its offset once all replicas in sync have it.
func (v view) produce(ctx context.Context, client *kgo.Client, batch []byte) (offset int64, err error) {
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = -1, int32(replicationWait.Milliseconds())
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: v.topic, TopicID: v.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	response, err := request.RequestWith(ctx, client.Broker(int(v.leader)))
	if err != nil {
		return 0, err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, errMalformed
	}
	answer := response.Topics[0].Partitions[0]
	return answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)
}
