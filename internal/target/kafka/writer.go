package kafka

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

const (
	// A writer that knows of a twin waits for that to move the position, and does not shut it out at once. It waits twice
	// as long each time that it is shut out itself, so that two do not keep aborting each other's long transactions.
	firstPatience = 2 * time.Second
	maxPatience   = 16 * time.Second
	twinPoll      = 20 * time.Millisecond
)

// A writer decides when this store may write for one log.
type writer struct {
	store *Store
	log   string

	mu sync.Mutex
	// producer is nil until the log's transactional id has been taken, and after any failure.
	producer *producer
	patience time.Duration
	// rejected is the index of the entry that was last rejected, until the position is past it.
	rejected uint64
}

func (w *writer) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dropProducer()
}

func (w *writer) dropProducer() {
	if w.producer != nil {
		w.producer.client.Close()
		w.producer = nil
	}
}

// write calls commit with a producer that is at a position.
func (w *writer) write(ctx context.Context, from span.Position, commit func(*producer) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.prepare(ctx, from)
	if err == nil {
		w.producer.rehearses = from.Index() < w.rejected
		err = commit(w.producer)
		if err == nil {
			w.patience = 0
			return nil
		}
		err = w.fail(ctx, from, err)
	}
	if _, isRejection := errors.AsType[apply.Rejected](err); isRejection || errors.Is(err, shard.ErrMoved) {
		return err
	}
	return w.store.URL.Explain(err)
}

// prepare trusts the position that a producer remembers, since Kafka refuses its commit if another has written since.
func (w *writer) prepare(ctx context.Context, from span.Position) error {
	if p := w.producer; p != nil && p.position == from && p.topicsAreUnchanged(ctx) {
		return nil
	}
	w.dropProducer()
	if err := w.awaitTwin(ctx, from); err != nil {
		return err
	}
	p, err := w.store.newProducer(ctx, w.log)
	if err != nil {
		return err
	}
	w.producer = p
	// Making the state topic has removed that mark.
	if p.position != from && (from.LogID() != lostStateMark || !p.position.IsEmpty()) {
		w.dropProducer()
		return shard.ErrMoved
	}
	return nil
}

// awaitTwin returns ErrMoved unless the position is as expected, and stays so for as long as the writer is patient.
func (w *writer) awaitTwin(ctx context.Context, from span.Position) error {
	for until := time.Now().Add(w.patience); ; {
		v, err := w.store.look(ctx, w.log)
		switch {
		case err != nil:
			return err
		case v.position != from:
			if v.position.LogID() == from.LogID() && v.position.Index() > from.Index() || from.IsEmpty() {
				w.patience = max(w.patience, firstPatience)
			}
			return shard.ErrMoved
		case time.Now().After(until):
			return nil
		}
		if err := retry.Sleep(ctx, twinPoll, nil); err != nil {
			return err
		}
	}
}

// fail ends a producer, and returns ErrMoved if a twin or a deleted topic explains its failure.
func (w *writer) fail(ctx context.Context, from span.Position, cause error) error {
	w.rejected = cmp.Or(w.producer.rejected, w.rejected)
	isFenced := driver.IsAny(cause, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState)
	if isFenced {
		w.patience = min(max(2*w.patience, firstPatience), maxPatience)
	} else {
		w.producer.abort(ctx)
	}
	w.dropProducer()
	if isFenced || driver.IsAny(cause, errRemade, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition) {
		if err := w.awaitTwin(ctx, from); errors.Is(err, shard.ErrMoved) {
			return err
		}
	}
	return cause
}
