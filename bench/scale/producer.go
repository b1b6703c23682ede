package scale

import (
	"context"
	"sort"
	"sync"
	"time"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/span"
)

// A producer is the public client at its defaults, and notes when it is acknowledged.
type producer struct {
	client    *client.Client
	producer  *client.Producer
	mutations []span.Mutation
	// sent is the number of the latest transaction. The first has 1.
	sent uint64

	mu   sync.Mutex
	acks []ack // by rising number
}

// An ack covers the transactions up to its number.
type ack struct {
	number uint64
	at     time.Duration
}

func newProducer(ctx context.Context, addrs string) (_ *producer, err error) {
	p := new(producer)
	p.client, err = client.New(addrs, client.Options{})
	if err != nil {
		return nil, err
	}
	p.producer, err = p.client.Producer(ctx, client.ProducerOptions{Acknowledged: p.note})
	if err != nil {
		_ = p.client.Close() // never used
		return nil, err
	}
	return p, nil
}

func (p *producer) note(progress client.Progress) {
	at := clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.acks = append(p.acks, ack{progress.Number, at})
}

// acknowledged returns when a transaction was, if it has been.
func (p *producer) acknowledged(number uint64) (at time.Duration, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := sort.Search(len(p.acks), func(i int) bool { return p.acks[i].number >= number })
	if i == len(p.acks) {
		return 0, false
	}
	return p.acks[i].at, true
}

// awaitAck is for a transaction that has been flushed: Flush may return before note has been called.
func (p *producer) awaitAck(ctx context.Context, number uint64) (time.Duration, error) {
	for {
		if at, ok := p.acknowledged(number); ok {
			return at, nil
		}
		if err := retry.Sleep(ctx, time.Millisecond, nil); err != nil {
			return 0, err
		}
	}
}

func (p *producer) Send(ctx context.Context, first int, values [][]byte) (err error) {
	p.mutations = p.mutations[:0]
	for i, value := range values {
		p.mutations = append(p.mutations, span.Put("bench", value[:8], value).InPartition(uint64(first+i)))
	}
	p.sent, err = p.producer.Append(ctx, p.mutations...)
	return err
}

func (p *producer) Flush(ctx context.Context) error {
	_, err := p.producer.Flush(ctx)
	return err
}

// close does not flush, since the daemon may have been killed.
func (p *producer) close() error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = p.producer.Close(ctx) // a load flushes what it counts
	return p.client.Close()
}
