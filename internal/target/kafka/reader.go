package kafka

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// A stateReader follows the state topic. A read_committed consumer would stop at the open transaction of another log
// whose daemon has died, so this reads everything, and keeps each producer's records aside until their marker.
type stateReader struct {
	*Target
	client *kgo.Client

	turn *semaphore.Weighted // guards the rest
	// What has been read is of one topic under one leader, since an unclean election may take records back.
	topic  kadm.TopicID
	epoch  int32
	readAt time.Time
	next   int64
	open   map[int64][]*kgo.Record // by producer
	state  state
}

// forgetAfter is far less than the day for which compaction keeps markers and tombstones.
const forgetAfter = time.Hour

var (
	errNoStateTopic = errors.New("the state topic does not exist")
	errBadState     = errors.New("cannot be read")
)

// read returns a state with every transaction of the log that was acknowledged before the call.
func (r *stateReader) read(ctx context.Context, log string) (state, error) {
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return state{}, err
	}
	defer r.turn.Release(1)
	if err := r.catchUp(ctx); err != nil {
		return state{}, err
	}
	// A commit is acknowledged before its markers are written, and only its coordinator knows of it meanwhile.
	for first := r.openPosition(log); first != nil && r.openPosition(log) == first; {
		phase, err := r.phase(ctx, log)
		if err := cmp.Or(err, r.catchUp(ctx)); err != nil {
			return state{}, err
		}
		if phase != "PrepareCommit" {
			break
		}
		if err := retry.Sleep(ctx, time.Millisecond, nil); err != nil {
			return state{}, err
		}
	}
	return state{maps.Clone(r.state.positions), maps.Clone(r.state.claims)}, nil
}

// openPosition returns the log's position record that has no marker yet, or nil.
func (r *stateReader) openPosition(log string) *kgo.Record {
	key := keyOf(log, "").bytes()
	for _, records := range r.open {
		if i := slices.IndexFunc(records, func(r *kgo.Record) bool { return bytes.Equal(r.Key, key) }); i >= 0 {
			return records[i]
		}
	}
	return nil
}

// phase returns the state of the log's latest transaction, or "" if Kafka knows of none.
func (r *stateReader) phase(ctx context.Context, log string) (phase string, err error) {
	id := r.transactionalID(log)
	err = request(ctx, func(ctx context.Context) error {
		described, err := kadm.NewClient(r.client).DescribeTransactions(ctx, id)
		phase = described[id].State
		if errors.Is(described[id].Err, kerr.TransactionalIDNotFound) {
			phase = ""
			return nil
		}
		return cmp.Or(err, described[id].Err)
	})
	if err != nil {
		return "", fmt.Errorf("cannot use the transactional id %s: %w", id, err)
	}
	return phase, nil
}

func (r *stateReader) catchUp(ctx context.Context) error {
	return request(ctx, func(ctx context.Context) error {
		name := r.stateTopic()
		topics, err := lookUp(ctx, r.client, name)
		t, exists := topics[name]
		switch {
		case err != nil:
			return err
		case !exists:
			return errNoStateTopic
		case len(t.Partitions) != 1:
			return problem.Errorf("topic %s %w, since it has %d partitions", name, errBadState, len(t.Partitions)).Fix("It must have one")
		}
		p := t.Partitions[0]
		if t.TopicID != r.topic || p.LeaderEpoch != r.epoch || time.Since(r.readAt) > forgetAfter {
			r.topic, r.epoch, r.next, r.open, r.state = t.TopicID, p.LeaderEpoch, 0, map[int64][]*kgo.Record{}, newState()
		}
		r.readAt = time.Now()
		// A new leader tells its end only once that is no lower than the last leader's.
		ends, err := kadm.NewClient(r.client).ListEndOffsets(ctx, name)
		listed, _ := ends.Lookup(name, 0)
		err = cmp.Or(err, ends.Error())
		for end := listed.Offset; err == nil && r.next < end; {
			end, err = r.fetch(ctx, p.Leader)
		}
		if errors.Is(err, kerr.OffsetOutOfRange) {
			r.readAt = time.Time{}
			return r.startAtFirst(ctx, err)
		}
		return err
	})
}

// startAtFirst is for a topic whose first segments compaction has emptied. It returns the cause, for another try.
func (r *stateReader) startAtFirst(ctx context.Context, cause error) error {
	starts, err := kadm.NewClient(r.client).ListStartOffsets(ctx, r.stateTopic())
	if start, found := starts.Lookup(r.stateTopic(), 0); found && start.Err == nil {
		r.next, r.open, r.state, r.readAt = start.Offset, map[int64][]*kgo.Record{}, newState(), time.Now()
	}
	return cmp.Or(err, cause)
}

var decompressor = kgo.DefaultDecompressor()

// fetch reads on, and returns the topic's end. A record that compaction has removed has a later one before that end.
func (r *stateReader) fetch(ctx context.Context, leader int32) (end int64, err error) {
	const fetchBytes = 1 << 20
	request, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	request.MaxBytes, p.PartitionMaxBytes, p.CurrentLeaderEpoch, p.FetchOffset = fetchBytes, fetchBytes, r.epoch, r.next
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.stateTopic(), TopicID: r.topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	response, err := request.RequestWith(ctx, r.client.Broker(int(leader)))
	if err != nil {
		return 0, err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, cmp.Or(kerr.ErrorForCode(response.ErrorCode), errors.New("the broker's answer is not about the state topic"))
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: r.next, KeepControlRecords: true}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], decompressor, nil)
	if fetched.Err != nil {
		return 0, fmt.Errorf("topic %s: %w", r.stateTopic(), fetched.Err)
	}
	for _, record := range fetched.Records {
		if err := r.take(record); err != nil {
			r.readAt = time.Time{}
			return 0, fmt.Errorf("topic %s %w, since %w", r.stateTopic(), errBadState, err)
		}
	}
	r.next = next
	return fetched.HighWatermark, nil
}

func (r *stateReader) take(record *kgo.Record) error {
	switch {
	case !record.Attrs.IsTransactional():
		return r.state.apply(record)
	case !record.Attrs.IsControl():
		r.open[record.ProducerID] = append(r.open[record.ProducerID], record)
		return nil
	}
	records := r.open[record.ProducerID]
	delete(r.open, record.ProducerID)
	// A marker's key is a version and a type.
	if len(record.Key) < 4 || binary.BigEndian.Uint16(record.Key[2:]) != uint16(kmsg.ControlRecordKeyTypeCommit) {
		return nil
	}
	for _, committed := range records {
		if err := r.state.apply(committed); err != nil {
			return err
		}
	}
	return nil
}
