package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/problem"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/internal/row/debezium"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

const (
	// transactionTimeout is also how long consumers wait behind a daemon that has died, if no other takes over.
	transactionTimeout = time.Minute
	// deliveryTimeout lets a partition get a new leader.
	deliveryTimeout = 20 * time.Second
	// checkEvery is how often a busy producer looks for new partitions, and for topics that were made again.
	checkEvery = 5 * time.Second
)

// A producer holds a log's transactional id. It must not be used after a failure.
type producer struct {
	*Store
	log    string
	client *kgo.Client
	// The view is as of its last commit.
	view
	checkedAt time.Time

	tables map[string]*table
	// batchLimits has each topic's maxBatch, for the client's goroutines.
	batchLimits   sync.Map
	stateName     string
	before, after debezium.Row // kept, so that an event allocates nothing
	positionKey   []byte

	// One batch is filled while the other is sent.
	filling, sending *batch
	sent             chan error // nil unless a batch is being sent
	failure          atomic.Pointer[error]
	isRehearsing     bool
	// rehearses has it encode a span once without sending it, so that a halted target does not fill topics with
	// aborted records. rejected is the index of an entry that it cannot write.
	rehearses bool
	rejected  uint64
}

// newProducer returns once any earlier producer's last transaction is committed or aborted.
func (s *Store) newProducer(ctx context.Context, log string) (_ *producer, err error) {
	p := &producer{
		Store: s, log: log, tables: map[string]*table{}, stateName: s.stateTopic(), positionKey: keyOf(log, "").bytes(),
		filling: new(batch), sending: new(batch), checkedAt: time.Now(),
	}
	topics, err := s.ensure(ctx, statePlan, p.stateName)
	if err == nil {
		err = topics[p.stateName].checkStatePolicy()
	}
	if err != nil {
		return nil, err
	}
	p.batchLimits.Store(p.stateName, topics[p.stateName].maxBatch)
	p.client, err = s.takeID(ctx, log, kgo.ProducerBatchMaxBytesFn(p.batchLimit))
	if err != nil {
		return nil, err
	}
	err = request(ctx, func(ctx context.Context) (err error) { // one broker may not know the state topic yet
		p.view, err = s.look(ctx, log)
		if err == nil && p.positions == nil {
			return kerr.UnknownTopicOrPartition
		}
		return err
	})
	if err != nil {
		p.client.Close()
		return nil, err
	}
	return p, nil
}

func (s *Store) takeID(ctx context.Context, log string, more ...kgo.Opt) (*kgo.Client, error) {
	client, err := s.cluster.NewClient(append(more,
		kgo.TransactionalID(s.transactionalID(log)), kgo.TransactionTimeout(transactionTimeout), kgo.ConcurrentTransactionsBackoff(time.Millisecond),
		kgo.StopProducerOnDataLossDetected(), kgo.RecordDeliveryTimeout(deliveryTimeout), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(math.MaxInt32), kgo.ProducerBatchCompression(kgo.Lz4Compression()))...)
	if err != nil {
		return nil, err
	}
	if _, _, err := client.ProducerID(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("cannot take the transactional id %s: %w", s.transactionalID(log), err)
	}
	return client, nil
}

func (p *producer) batchLimit(topic string) int32 {
	const least = 512 // that franz-go takes
	limit, _ := p.batchLimits.Load(topic)
	size, _ := limit.(int)
	return int32(max(size, least))
}

func (p *producer) topicsAreUnchanged(ctx context.Context) bool {
	if time.Since(p.checkedAt) < checkEvery {
		return true
	}
	p.checkedAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var names []string
	for key, c := range p.claims {
		if key.Log == p.log {
			names = append(names, c.Topic)
		}
	}
	now, err := lookUp(ctx, p.Store.client, names...)
	for key, c := range p.claims {
		t, exists := now[c.Topic]
		used := p.tables[key.Table]
		if key.Log == p.log && (exists && !c.isOf(t.TopicID) || used != nil && used.partitions != len(t.Partitions)) {
			return false
		}
	}
	return err == nil
}

func (p *producer) apply(ctx context.Context, s span.Span) error {
	// Only an operator's move begins at a mark, and it accepts the new topics.
	for _, key := range p.remade {
		p.release(key)
	}
	if err := p.findTopics(ctx, s); err != nil {
		return err
	}
	if p.rehearses {
		if err := p.rehearse(ctx, s); err != nil {
			return err
		}
	}
	return p.transact(ctx, s.To(), func() error { return p.encode(ctx, s) })
}

func (p *producer) rehearse(ctx context.Context, s span.Span) error {
	claims := p.filling
	p.filling, p.isRehearsing = new(batch), true
	defer func() { p.filling, p.isRehearsing = claims, false }()
	return p.encode(ctx, s)
}

// empty takes the other logs' ids before and after, so that none of their writers goes on from a position that it remembers.
func (p *producer) empty(ctx context.Context, to span.Position) error {
	stored, err := p.reader.read(ctx, p.log)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Collect(maps.Keys(stored.positions)), func(log string) bool { return log == p.log })
	if err := p.shutOut(ctx, others); err != nil {
		return err
	}
	p.state, err = p.reader.read(ctx, p.log)
	if err != nil {
		return err
	}
	err = p.transact(ctx, to, func() error {
		for _, log := range others {
			p.addState(keyOf(log, "").bytes(), nil)
		}
		return p.truncateAll(ctx)
	})
	if err != nil {
		return err
	}
	return p.shutOut(ctx, others)
}

func (p *producer) shutOut(ctx context.Context, logs []string) error {
	for _, log := range logs {
		client, err := p.takeID(ctx, log)
		if err != nil {
			return err
		}
		client.Close()
	}
	return nil
}

// transact commits the records that fill adds, and a position.
func (p *producer) transact(ctx context.Context, to span.Position, fill func() error) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	p.addState(p.positionKey, to.Bytes())
	err := fill()
	if err := cmp.Or(err, p.awaitSent()); err != nil {
		return err
	}
	if err := p.send(ctx, p.filling); err != nil {
		return err
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	p.position, p.remade = to, nil
	return nil
}

func (p *producer) addState(key, value []byte) {
	p.filling.records = append(p.filling.records, kgo.Record{Topic: p.stateName, Key: key, Value: value})
}

// sendIfFull sends the batch in the background, once the one before has arrived.
func (p *producer) sendIfFull(ctx context.Context) error {
	switch {
	case p.filling.size < batchBytes:
		return nil
	case p.isRehearsing:
		p.filling.reset()
		return nil
	}
	if err := p.awaitSent(); err != nil {
		return err
	}
	full, sent := p.filling, make(chan error, 1)
	p.filling, p.sending, p.sent = p.sending, full, sent
	go func() { sent <- p.send(ctx, full) }()
	return nil
}

func (p *producer) awaitSent() error {
	sent := p.sent
	if sent == nil {
		return nil
	}
	p.sent = nil
	return <-sent
}

// send returns once brokers have the batch, and empties it.
func (p *producer) send(ctx context.Context, b *batch) error {
	produced, now := p.produced, time.Now()
	for i := range b.records {
		b.records[i].Timestamp = now
		p.client.Produce(context.WithoutCancel(ctx), &b.records[i], produced)
	}
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	b.reset()
	return nil
}

func (p *producer) produced(r *kgo.Record, err error) {
	if err == nil || p.failure.Load() != nil {
		return
	}
	failure := fmt.Errorf("topic %s: %w", r.Topic, err)
	if driver.IsAny(err, kerr.InvalidRecord) { // as when a broker checks values against a schema
		failure = shard.Reject(failure)
	} else if driver.IsAny(err, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend) {
		failure = problem.Errorf("%w", failure).Fix("Start its brokers")
	}
	p.failure.Store(&failure)
}

// abort spares consumers the wait for the transaction's timeout. If it fails, the next producer aborts.
func (p *producer) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if p.client.AbortBufferedRecords(ctx) == nil {
		_ = p.client.EndTransaction(ctx, kgo.TryAbort)
	}
}
