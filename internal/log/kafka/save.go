package kafka

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/wal"
)

// The notes are saved once the log has been still for a look, and at the latest after so long or so many bytes. That
// bounds what the next term reads of the log.
const (
	lookEvery = 500 * time.Millisecond
	saveEvery = 10 * time.Second
	saveBytes = 64 << 20
)

// keepSaved saves the notes beside the commits, which do not wait for it.
func (t *Term) keepSaved(ctx, saving context.Context) error {
	var sentAtLook, sentAtSave int64
	for savedAt := time.Now(); ; {
		if err := retry.Sleep(ctx, lookEvery, nil); err != nil {
			return err
		}
		t.mu.Lock()
		sent, needed := t.bytesSent, t.claimed && !t.sequencer.IsSaved()
		t.mu.Unlock()
		if needed && (sent == sentAtLook || sent-sentAtSave >= saveBytes || time.Since(savedAt) >= saveEvery) {
			if err := t.save(saving); err != nil {
				return err
			}
			sentAtSave, savedAt = sent, time.Now()
		}
		sentAtLook = sent
	}
}

// save brings the state topic up to what the term has read back.
func (t *Term) save(ctx context.Context) error {
	t.saver.mu.Lock()
	defer t.saver.mu.Unlock()
	t.mu.Lock()
	changes := t.sequencer.Save(t.extent)
	t.mu.Unlock()
	return t.saver.store(ctx, changes)
}

// A saver writes the state topic. Compaction keeps the last record of each key, whoever wrote it, so an earlier term must
// be kept out by Kafka itself: each save is a transaction, under an id that all terms share.
type saver struct {
	client *kgo.Client
	topic  string

	// mu keeps saves in the order in which they were taken.
	mu sync.Mutex
	// end is where the next note must land. A save holds only changes, so it must not follow a loss of records.
	end     int64
	failure error
}

// newSaver returns once the last transaction of any earlier term, of whatever release, is committed or aborted.
func (l *Log) newSaver(ctx context.Context, maxNote int) (*saver, error) {
	client, err := l.NewClient(
		kgo.TransactionalID(l.writerID()), kgo.TransactionTimeout(commitTimeout), kgo.StopProducerOnDataLossDetected(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(), kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ConcurrentTransactionsBackoff(time.Millisecond),
		kgo.ProducerBatchMaxBytes(int32(maxNote+partition.BatchOverhead)))
	if err != nil {
		return nil, err
	}
	if _, _, err := client.ProducerID(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("cannot take the transactional id %s: %w", l.writerID(), err)
	}
	return &saver{client: client, topic: l.stateTopic()}, nil
}

func (s *saver) close() { s.client.Close() }

// store writes the changes, all or none. After a failure it writes no more, and the next term aborts the transaction.
func (s *saver) store(ctx context.Context, changes []wal.Note) error {
	if s.failure == nil && len(changes) > 0 {
		if err := s.transact(ctx, changes); err != nil {
			s.failure = fmt.Errorf("cannot save the log's notes to topic %s: %w", s.topic, err)
		}
	}
	return s.failure
}

func (s *saver) transact(ctx context.Context, changes []wal.Note) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := s.client.BeginTransaction(); err != nil {
		return err
	}
	records, failures := make([]*kgo.Record, len(changes)), make(chan error, 1)
	produced := func(_ *kgo.Record, err error) {
		if err != nil && len(failures) == 0 { // franz-go calls this from one goroutine
			failures <- err
		}
	}
	for i, n := range changes {
		records[i] = &kgo.Record{Topic: s.topic, Key: []byte(n.Key), Value: n.Value}
		s.client.Produce(ctx, records[i], produced)
	}
	if err := s.client.Flush(ctx); err != nil {
		return err
	} else if len(failures) > 0 {
		return <-failures
	}
	for _, r := range records {
		if r.Offset != s.end {
			return fmt.Errorf("one landed at offset %d instead of %d: Kafka has lost records, or somebody else writes to it", r.Offset, s.end)
		}
		s.end++
	}
	s.end++ // the transaction's marker takes an offset
	return s.client.EndTransaction(ctx, kgo.TryCommit)
}
