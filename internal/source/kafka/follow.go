package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	ingest "github.com/logplayer/logplayer/internal/ingest/kafka"
	"github.com/logplayer/logplayer/internal/ingest/registry"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

const (
	// lookEvery is how often the source asks for new partitions and for its lag.
	lookEvery  = 2 * time.Second
	entryBytes = 256 << 10
	fetchBytes = 8 << 20
)

// A follower is one try at following the topic.
type follower struct {
	*source
	feed      connector.Feed
	log       *writer.Writer
	consumer  *kgo.Client
	converter *ingest.Converter

	// mu lets the records and the looks at the topic take turns.
	mu sync.Mutex
	// at is past all that has been appended, and past any marks of transactions after that.
	at        checkpoint
	isUnsaved bool
	offset    connector.Offset
	// goal has the partitions' ends as of a look, until the log has reached them. It is then nil.
	goal []int64
	// appended is a copy of at that needs no mu, so that status shows the lag while the log is full.
	appended atomic.Pointer[checkpoint]
}

func (s *source) Follow(ctx context.Context, feed connector.Feed) error {
	cluster, err := s.NewCluster(feed.Logger())
	if err != nil {
		return err
	}
	asker, err := cluster.NewClient()
	if err != nil {
		return err
	}
	defer asker.Close()
	f := &follower{
		source: s, feed: feed, log: feed.(interface{ Writer() *writer.Writer }).Writer(),
		converter: ingest.NewConverter(record.KafkaSourceColumns, registry.New(s.registry)),
	}
	first, err := s.describe(ctx, asker)
	if err == nil {
		err = f.resume(ctx, asker, first)
	}
	if err != nil {
		return err
	}
	f.consumer, err = cluster.NewClient(
		kgo.ConsumePartitions(f.places(0)), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		// The marks of transactions move the checkpoint too, or retention would seem to have passed it.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxPartitionBytes(fetchBytes/4), kgo.FetchMaxWait(500*time.Millisecond),
	)
	if err != nil {
		return err
	}
	defer f.consumer.Close()
	feed.Connected()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.consume(ctx) })
	looks := make(chan topic, 1)
	group.Go(func() error { return f.keepLooking(ctx, asker, first, looks) })
	group.Go(func() error {
		for t := range looks {
			if err := f.takeIn(ctx, t); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (f *follower) resume(ctx context.Context, asker *kgo.Client, t topic) error {
	if _, err := f.feed.ReadDetail(&f.at); err != nil {
		return err
	}
	if f.feed.Phase() != connector.Following {
		epochEnds, err := f.epochEnds(ctx, asker, t, f.at)
		if err != nil {
			return err
		}
		f.at = f.at.startOver(t, epochEnds, f.startsAtEnd)
		err = f.feed.StartAfresh(ctx, func() (connector.Offset, error) {
			f.feed.SetDetail(f.at.clone())
			return offsetOf(nil), nil
		})
		if err != nil {
			return err
		}
	}
	f.offset = f.feed.Checkpoint().Offset
	f.appended.Store(new(f.at.clone()))
	if len(f.at.Epochs) != len(f.at.Next) {
		return errors.New("its stored checkpoint is malformed")
	}
	return f.at.mismatch(t)
}

// places returns where to read the partitions from one on. With an epoch, the client notices a partition that was cut short.
func (f *follower) places(from int) map[string]map[int32]kgo.Offset {
	places := map[int32]kgo.Offset{}
	for p := from; p < len(f.at.Next); p++ {
		places[int32(p)] = kgo.NewOffset().At(f.at.Next[p]).WithEpoch(f.at.Epochs[p])
	}
	return map[string]map[int32]kgo.Offset{f.URL.Topic: places}
}

// keepLooking never waits for the log. A look replaces one that has not been taken in.
func (f *follower) keepLooking(ctx context.Context, asker *kgo.Client, t topic, looks chan topic) (err error) {
	defer close(looks)
	for err == nil {
		at := f.appended.Load()
		f.feed.SetPlace(connector.Place{Position: at.String(), LagRecords: new(at.lag(t.ends))})
		select {
		case <-looks:
		default:
		}
		looks <- t
		err = retry.Sleep(ctx, lookEvery, f.feed.Hurry())
		if err == nil {
			t, err = f.describe(ctx, asker)
		}
	}
	return err
}

// takeIn has new partitions join, and sets the next goal.
func (f *follower) takeIn(ctx context.Context, t topic) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t.id.String() != f.at.Topic { // records that are on their way may lie before the start, so the consumer judges that
		return errRemade
	}
	if known := len(f.at.Next); len(t.ends) > known {
		for range t.ends[known:] {
			f.at.addPartition(0)
		}
		f.consumer.AddConsumePartitions(f.places(known))
		f.feed.Logger().Info("partitions have joined", "partitions", len(t.ends))
	}
	if _, wanted := f.feed.Durable(); wanted > f.offset && (f.goal == nil || offsetOf(f.goal) < wanted) {
		f.goal = t.ends
	}
	return f.save(ctx, true)
}

// save stores a goal that has been reached. With always, it also stores marks that no record has followed. It needs mu.
func (f *follower) save(ctx context.Context, always bool) error {
	defer func() { f.appended.Store(new(f.at.clone())) }()
	if f.goal != nil && f.at.lag(f.goal) == 0 {
		f.offset, f.goal = max(f.offset, offsetOf(f.goal)), nil
		f.isUnsaved, always = true, true
	}
	if f.isUnsaved && always {
		f.feed.SetDetail(f.at.clone())
		f.isUnsaved = false
		return f.feed.Advance(ctx, f.offset)
	}
	return f.feed.Flush(ctx)
}

func (f *follower) consume(ctx context.Context) error {
	for {
		fetches := f.consumer.PollFetches(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := f.appendFetches(ctx, fetches); err != nil {
			return err
		}
		for _, failed := range fetches.Errors() {
			return f.explain(failed)
		}
	}
}

func (f *follower) explain(failed kgo.FetchError) error {
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](failed.Err); ok {
		return connector.LastingBreakf("partition %d has lost its records from offset %d on, as after an unclean election, and the log has them up to %d", loss.Partition, loss.ResetTo, loss.ConsumedTo)
	}
	if errors.Is(failed.Err, kerr.OffsetOutOfRange) {
		return connector.LastingBreakf("partition %d no longer has the offset that the log needs next: retention has passed the source, or records were deleted", failed.Partition)
	}
	return f.URL.Explain(fmt.Errorf("partition %d: %w", failed.Partition, failed.Err))
}

// appendFetches appends the records before one that fails, so that a halt has passed all that can be passed.
func (f *follower) appendFetches(ctx context.Context, fetches kgo.Fetches) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, fetch := range fetches {
		for _, t := range fetch.Topics {
			if id := topicID(t.TopicID); id != (topicID{}) && id.String() != f.at.Topic {
				return errRemade
			}
		}
	}
	if err := f.converter.Begin(f.log, f.table); err != nil {
		return problem.Halt(err)
	}
	e := entry{follower: f}
	for r := range fetches.RecordsAll() {
		err = e.add(ctx, r)
		if err != nil {
			break
		}
	}
	stored := errors.Join(e.end(ctx), f.save(ctx, false))
	if tally := f.converter.End(); stored == nil {
		f.log.Count(tally, 0)
	}
	return errors.Join(err, stored)
}

// An entry gathers records into one transaction of the feed. It is never so large that the runner would cut it into parts.
type entry struct {
	*follower
	bytes int
}

func (e *entry) add(ctx context.Context, r *kgo.Record) error {
	if !r.Attrs.IsControl() {
		r.Timestamp = trueTime(r.Timestamp)
		m, err := e.converter.Mutation(ctx, r)
		if errors.Is(err, registry.ErrUnavailable) {
			return err
		} else if err != nil {
			return e.refusal(r, problem.Errorf("%w", err).Fix("Change the table so that it fits, or keep such records apart: logplayer table create %s --dead-letters %s",
				words.Arg(e.table), words.Arg(e.table+"_dead")))
		}
		size := new(span.Draft).SizeWith(m)
		if e.bytes+size > min(entryBytes, e.log.MaxEntry()) {
			if err := e.end(ctx); err != nil {
				return err
			}
		}
		if e.bytes == 0 {
			e.feed.Begin(e.offset, 0)
		}
		e.bytes += size
		if err := e.feed.Add(ctx, 0, []span.Mutation{m}); errors.Is(err, connector.ErrUnfit) {
			return e.refusal(r, problem.Errorf("%w", err).Fix("Delete the partition's records up to there with kafka-delete-records, and then start the source over"))
		} else if err != nil {
			return err
		}
	}
	e.at.Next[r.Partition], e.at.Epochs[r.Partition], e.isUnsaved = r.Offset+1, r.LeaderEpoch, true
	return nil
}

func (e *entry) refusal(r *kgo.Record, cause error) error {
	return problem.Halt(fmt.Errorf("table %s refuses the record at offset %d of partition %d: %w", e.table, r.Offset, r.Partition, cause))
}

func (e *entry) end(ctx context.Context) error {
	if e.bytes == 0 {
		return nil
	}
	e.feed.SetDetail(e.at.clone())
	e.bytes, e.isUnsaved = 0, false
	return e.feed.End(ctx, e.offset)
}
