package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logplayer/logplayer/internal/base/retry"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/internal/log/kafka/partition"
)

// commitTimeout is long enough for Kafka to elect a partition's next leader.
const commitTimeout = 30 * time.Second

// commitAll commits one batch after another, each as soon as the previous one is done. It begins none after ctx has ended, and
// gives up the one under way when landing does. It returns at the first failure.
func (t *Term) commitAll(ctx, landing context.Context) error {
	var buffer []byte
	for ctx.Err() == nil {
		var b *partition.Batch
		t.mu.Lock()
		err := t.appended.Wait(ctx, &t.mu, func() bool {
			b = t.sequencer.Head()
			return b != nil
		})
		t.mu.Unlock()
		if err == nil {
			buffer, err = t.land(landing, b, buffer)
		}
		if err == nil && b.NeedsSave {
			err = t.save(landing)
		}
		if err != nil {
			return err
		}
		t.mu.Lock()
		t.sequencer.Commit()
		t.bytesSent, t.isResending = t.bytesSent+int64(len(buffer)), false
		t.committed.Broadcast()
		t.mu.Unlock()
		if cap(buffer) > 2*partition.GroupBytes {
			buffer = nil
		}
	}
	return context.Cause(ctx)
}

// land sends a batch until the leader answers, and then waits until it has been read back.
func (t *Term) land(ctx context.Context, b *partition.Batch, buffer []byte) (_ []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	var offset int64
	for {
		t.mu.Lock()
		v := t.view
		t.mu.Unlock()
		buffer = b.Encode(buffer[:0], v.epoch, t.producer, time.Now())
		offset, err = v.produce(ctx, t.client, buffer)
		if err == nil {
			break
		}
		t.mu.Lock()
		t.isResending = true
		t.committed.Broadcast()
		t.mu.Unlock()
		refusal, isRefusal := errors.AsType[*kerr.Error](err)
		if isRefusal && !refusal.Retriable || retry.Sleep(ctx, retryEvery, nil) != nil {
			return nil, fmt.Errorf("topic %s has not taken a batch: %w", v.topic, err)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.sequencer.Answered(offset); err != nil {
		return nil, err
	}
	if err := t.landed.Wait(ctx, &t.mu, t.sequencer.HasLanded); err != nil {
		return nil, fmt.Errorf("a batch that was taken does not show: %w", err)
	}
	return buffer, nil
}

// readBack follows the log's end, and shares what it reads with this daemon's readers. Its fetch already waits at the
// leader when a batch arrives, so it is answered at the same moment as the batch.
func (t *Term) readBack(ctx context.Context) error {
	t.mu.Lock()
	v, offset := t.view, t.sequencer.Next()
	t.mu.Unlock()
	shared := t.log.shareTail(v, offset)
	defer func() { shared.close() }()
	for {
		records, next, err := v.fetchAs(ctx, t.client, offset, readUncommitted) // which is cheaper, and the same for a batch of its own
		if err != nil {
			shared.close()
			v, err = t.followLeader(ctx, offset)
			if err != nil {
				return err
			}
			shared = t.log.shareTail(v, offset)
			continue
		}
		t.mu.Lock()
		err = t.sequencer.ReadBack(records, next)
		t.landed.Broadcast()
		if err == nil {
			// The acknowledgement goes first, since deliveries would hold it up. A batch that must be sent again may need a new view.
			err = t.committed.Wait(ctx, &t.mu, func() bool { return !t.sequencer.HasReadHead() || t.isResending })
		}
		t.mu.Unlock()
		if err != nil {
			return err
		}
		shared.add(records)
		offset = next
	}
}

// followLeader gives the term a new view. It fails unless that has all the records before the offset.
func (t *Term) followLeader(ctx context.Context, offset int64) (v view, err error) {
	if err := retry.Sleep(ctx, retryEvery, nil); err != nil {
		return v, err
	}
	var extent partition.Extent
	err = driver.Retry(ctx, commitTimeout, func(ctx context.Context) (err error) {
		v, err = t.log.requestView(ctx, t.log.URL.Topic)
		if err == nil {
			extent, err = t.log.extentOf(ctx, v)
		}
		return err
	})
	if err != nil {
		return v, fmt.Errorf("topic %s: %w", t.log.URL.Topic, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if shared, certain := extent.Shared(offset, t.extent.Epochs); v.id != t.view.id || shared != offset || !certain {
		return v, fmt.Errorf("topic %s no longer has all that it had up to offset %d", v.topic, offset)
	}
	t.view, t.extent = v, extent
	return v, nil
}
