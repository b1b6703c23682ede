package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/log/writer"
)

// A refusal is why a batch will never be taken as it is. After any other error the connection is closed, and the client
// tries again. It is never told to try again over the same connection, since its later batches would then come first.
type refusal struct {
	code *kerr.Error
	error
	// record is the place in the batch of the one that is at fault, from 1, or 0.
	record int
}

func refuse(code *kerr.Error, format string, args ...any) error {
	return refusal{code: code, error: fmt.Errorf(format, args...)}
}

// maxBatches bounds the topics and partitions of one request.
const maxBatches = 16 << 10

// readProduce does not leave that to kmsg, which would allocate for as many items as a request of 16 MiB may claim.
func readProduce(request *kmsg.ProduceRequest, r kbin.Reader) error {
	count, text, optional, bytes, tags := r.ArrayLen, r.String, r.NullableString, r.NullableBytes, func(kmsg.TagReader) {}
	if request.IsFlexible() {
		count, text, optional, bytes, tags = r.CompactArrayLen, r.CompactString, r.CompactNullableString, r.CompactNullableBytes, kmsg.SkipTags
	}
	if request.Version >= 3 {
		request.TransactionID = optional()
	}
	request.Acks, request.TimeoutMillis = r.Int16(), r.Int32()
	room := maxBatches
	for n := count(); n > 0 && r.Ok() && room >= 0; n, room = n-1, room-1 {
		topic := kmsg.ProduceRequestTopic{Topic: text()}
		for n := count(); n > 0 && r.Ok() && room >= 0; n, room = n-1, room-1 {
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: r.Int32(), Records: bytes()})
			tags(&r)
		}
		tags(&r)
		request.Topics = append(request.Topics, topic)
	}
	if room < 0 {
		return fmt.Errorf("a request has more than %d topics and partitions", maxBatches)
	} else if !r.Ok() {
		return errMalformed
	}
	return nil
}

func (c *client) produce(ctx context.Context, correlation int32, request *kmsg.ProduceRequest, body kbin.Reader) error {
	if err := errors.Join(c.checkLogin(), readProduce(request, body)); err != nil {
		return err
	}
	response := request.ResponseKind().(*kmsg.ProduceResponse)
	var latest writer.Receipt
	for _, topic := range request.Topics {
		answer := kmsg.ProduceResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			result := kmsg.NewProduceResponseTopicPartition()
			result.Partition, result.BaseOffset = p.Partition, -1
			err := c.checkDestination(request, topic.Topic, p.Partition)
			if err == nil {
				result.BaseOffset, err = c.appendBatch(ctx, topic.Topic, p.Partition, p.Records, &latest)
			}
			if refused, ok := errors.AsType[refusal](err); ok {
				c.explain(&result, topic.Topic, refused)
			} else if err != nil {
				return errors.Join(err, c.conn.Answer(ctx, latest, nil))
			}
			answer.Partitions = append(answer.Partitions, result)
		}
		response.Topics = append(response.Topics, answer)
	}
	if request.Acks == 0 {
		return c.conn.Answer(ctx, latest, nil)
	}
	return c.answer(ctx, correlation, latest, response)
}

func (c *client) checkDestination(request *kmsg.ProduceRequest, topic string, partition int32) error {
	switch {
	case request.Version < 3:
		return refusal{code: kerr.UnsupportedVersion, error: errOldFormat}
	case request.TransactionID != nil:
		return refusal{code: kerr.InvalidRequest, error: errTransaction}
	case !topicName.MatchString(topic):
		return refuse(kerr.InvalidTopicException, "that is no name for a topic")
	case partition < 0 || partition >= maxPartitions: // not c.Partitions, which a restart may have lowered under a retry
		return refuse(kerr.InvalidRequest, "there is no partition %d", partition)
	}
	return nil
}

func (c *client) explain(result *kmsg.ProduceResponseTopicPartition, topic string, refused refusal) {
	cause := fmt.Errorf("topic %.255q: %w", topic, refused.error)
	if refused.record > 0 {
		result.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: int32(refused.record - 1), ErrorMessage: new(shortened(cause))}}
		cause = fmt.Errorf("topic %q, record %d of a batch: %w", topic, refused.record, refused.error)
	}
	result.ErrorCode, result.ErrorMessage = refused.code.Code, new(shortened(cause))
	if refused.code != kerr.OutOfOrderSequenceNumber { // which follows any other refusal, and the client sorts out
		c.conn.Warn("records are refused", cause)
	}
}

// shortened keeps a message well within the protocol's 32 KiB.
func shortened(err error) string { return fmt.Sprintf("%.1000s", words.Error(err)) }
